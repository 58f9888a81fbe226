"""The Node kind: a slot for one physical machine."""

from enum import StrEnum
from typing import ClassVar, Literal

from pydantic import ConfigDict, Field

from autoscaler.api import keys
from autoscaler.api.claim import ClaimPhase, Direction
from autoscaler.api.devices import Device, DevicePool
from autoscaler.api.gpu import WELL, GpuHealth
from autoscaler.api.labeler import LabelerRecord
from autoscaler.api.meta import Model, Object, Resource, Status, rules
from autoscaler.api.power import ABILITIES, Power, choices_for, path_for
from autoscaler.api.powerpod import PowerPodSpec
from autoscaler.api.scalars import Count, LabelKey, LabelValue, ObjectName, Quantity, Rate, Time

MAX_DECLARED_KEYS = 64

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class Pricing(Model):
    """What the machine costs, in any one currency. The cheapest free slot is woken first."""

    hourly_rate: Rate
    """The cost of an hour switched on, such as 0.04."""
    pod_rate: Rate
    """The worth of one pod for an hour, for cluster-autoscaler's price expander."""
    watts: Rate | None = None
    """The machine's typical draw. Among equally priced slots the lowest is woken first."""


class NodeTaint(Model):
    """A taint on the machine's Kubernetes Node."""

    key: LabelKey
    """The taint's key."""
    value: LabelValue | None = None
    """The taint's value."""
    effect: Effect
    """What it does to pods that do not tolerate it."""


class TaintSelector(Model):
    """Matches taints."""

    key: LabelKey
    """The taint's key."""
    value: LabelValue | None = None
    """Match only this value."""
    effect: Effect | None = None
    """Match only this effect."""

    def matches(self, taint: NodeTaint) -> bool:
        return (
            self.key == taint.key
            and self.effect in (None, taint.effect)
            and self.value in (None, "", taint.value)
        )


UNCOVERED = {
    direction: f"add it, or power with {choices_for(direction.value)}" for direction in Direction
}


def _covered(direction: Direction) -> tuple[str, str]:
    """Return the CEL rule that a pod spec or a driver works in this direction, and its message."""
    paths = filter(None, (path_for(driver, direction.value) for driver in ABILITIES))
    drivers = [path.replace(".", ".?") for path in sorted(paths, key=lambda path: "." in path)]
    given = " || ".join(f"self.?power.?{name}.hasValue()" for name in drivers)
    field = f"{direction}PodSpec"
    return f"has(self.{field}) || {given}", f"{field} is required: {UNCOVERED[direction]}"


class SlotSpec(Model):
    """What the machine is. The operator never writes this."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            _covered(Direction.STARTUP),
            _covered(Direction.SHUTDOWN),
        )
    )

    kubernetes_node_name: ObjectName = Field(
        json_schema_extra=rules(
            ("self == oldSelf", "is immutable: make a new slot for another machine")
        )
    )
    """The name under which the machine's kubelet registers. Immutable, and unique among slots."""
    pricing: Pricing
    power: Power | None = None
    startup_pod_spec: PowerPodSpec | None = None
    """The pod that switches the machine on. Its command runs once for each wake."""
    shutdown_pod_spec: PowerPodSpec | None = None
    """The pod that switches the machine off. It vetoes by failing while the machine stays up."""
    node_labels: dict[str, LabelValue] = Field(default={}, max_length=MAX_DECLARED_KEYS)
    """Labels for the Kubernetes Node, written before it takes pods and put back on drift."""
    node_annotations: dict[str, str] = Field(default={}, max_length=MAX_DECLARED_KEYS)
    """Annotations for the Kubernetes Node, kept like nodeLabels."""
    node_taints: tuple[NodeTaint, ...] = Field(default=(), max_length=MAX_DECLARED_KEYS)
    """Taints for the Kubernetes Node, kept like nodeLabels."""
    taints_to_remove: tuple[TaintSelector, ...] = ()
    """Taints to leave out of the group's template. The Node itself is not touched."""
    node_capacity: dict[str, Quantity] = {}
    """Allocatable resources, such as cpu and memory. Each overrides what the machine showed."""
    expected_devices: dict[str, Count] = Field(default={}, max_length=MAX_DECLARED_KEYS)
    """How many cards each DRA driver should publish. A lower number accepts a removal."""
    maintenance: bool = False
    """While true, the machine is neither powered on nor off."""


class PowerState(StrEnum):
    ON = "on"
    OFF = "off"


class SlotPhase(StrEnum):
    OFF = "off"
    PENDING = "pending"
    BOOTING = "booting"
    READY = "ready"
    DRAINING = "draining"


class Health(StrEnum):
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    OFFLINE = "offline"
    LOST = "lost"
    UNKNOWN = "unknown"


class LastClaim(Model):
    """The slot's latest claim. This outlives the claim itself."""

    name: str
    """The claim's name."""
    phase: ClaimPhase
    """How far it got."""
    attempt: int | None = None
    """How many startup Jobs it made."""
    call: str | None = None
    """What asked for it."""
    group: str | None = None
    """The group that it was asked of."""
    reason: str | None = None
    """What it waits for, or how it ended."""
    message: str | None = None
    """The same, for people."""
    requested_at: Time | None = None
    """When it was made."""
    ready_at: Time | None = None
    """When the machine went into service."""
    released_at: Time | None = None
    """When it was deleted."""
    finished_at: Time | None = None
    """When it ended."""


class Inventory(Model):
    """What the machine last showed while in service. The group's template is built from it."""

    allocatable: dict[str, str] = {}
    """Its resources. A count of devices never falls here; nodeCapacity overrides it."""
    labels: dict[str, str] = {}
    """Its labels, without the declared ones and ours."""
    taints: tuple[NodeTaint, ...] = ()
    """Its taints, without the declared and the passing ones."""
    short_of: dict[str, str] = {}
    """The extended resources of which it last offered fewer than allocatable has, and how many."""
    devices: tuple[Device, ...] = ()
    """The devices of its ResourceSlices."""
    device_pools: tuple[DevicePool, ...] = ()
    """The pools that they are in."""
    device_plugins: tuple[str, ...] | None = None
    """The DaemonSets and static pods that may offer its devices, as namespace/name. The gate waits
    for them after a resume. Absent until the machine has been in service with devices."""


class SetAside(Model):
    """The back-off after a failed boot."""

    until: Time
    """When the slot may be woken automatically again."""
    generation: int
    """The spec that failed. A change of spec ends the back-off."""


class Sleep(Model):
    """The sleep that is going on, and is not yet in the totals."""

    since: Time
    """When it began, or last got other rates."""
    hourly_rate: float
    """The slot's hourlyRate since then."""
    watts: float | None = None
    """The slot's watts since then."""


class Savings(Model):
    """What being asleep on purpose has saved, as an estimate from spec.pricing."""

    hours: float = 0
    """The length of the finished sleeps."""
    kwh: float = 0
    """The energy that they saved."""
    money: float = 0
    """The money that they saved."""
    sleep: Sleep | None = None


class SlotStatus(Status):
    """What the operator has seen of the machine."""

    power_state: PowerState
    """on from the kubelet's return until the machine is confirmed off or lost."""
    phase: SlotPhase
    """Where the machine is in its life."""
    health: Health
    """offline is asleep on purpose; lost went silent while in service."""
    last_claim: LastClaim | None = None
    last_startup_time: Time | None = None
    """When the machine last came up."""
    last_shutdown_time: Time | None = None
    """When it was last confirmed off."""
    last_transition_time: Time | None = None
    """When the phase last changed."""
    activations_total: int = 0
    """How often it has come up."""
    activations_last_24h: int = Field(default=0, alias="activationsLast24H")
    """How often it came up in the last 24 hours."""
    recent_activations: tuple[Time, ...] = ()
    """The times behind activationsLast24H."""
    claim_sequence: int = 0
    """The number in the name of the latest claim."""
    failed_boots: int = 0
    """Failed boots in a row."""
    refused_shutdowns: int = 0
    """Refused shutdowns in a row."""
    pod_wakes: dict[str, int] | None = None
    """How often it was woken for each pod that still waited then, by the start of its uid."""
    set_aside: SetAside | None = None
    gpu: GpuHealth | None = None
    inventory: Inventory | None = None
    savings: Savings | None = None
    labeler: LabelerRecord | None = None


class Slot(Object):
    """A slot: one physical machine that can be powered on and off.

    It belongs to the Group that its `group` label names.
    """

    resource: ClassVar[Resource] = Resource(keys.API_VERSION, "Node", "nodes")

    spec: SlotSpec
    status: SlotStatus | None = None

    @property
    def group(self) -> str:
        return self.labels.get(keys.GROUP, "")

    @property
    def node_name(self) -> str:
        return self.spec.kubernetes_node_name

    @property
    def inventory(self) -> Inventory | None:
        return self.status.inventory if self.status else None

    @property
    def gpu_health(self) -> GpuHealth:
        return (self.status and self.status.gpu) or WELL

    def has_condition(self, type_: str) -> bool:
        return self.status is not None and self.status.condition(type_) is not None
