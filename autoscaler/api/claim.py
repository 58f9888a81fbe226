"""The NodeClaim kind: one request for one machine."""

from enum import StrEnum
from typing import ClassVar

from pydantic import ConfigDict, Field

from autoscaler.api import keys
from autoscaler.api.meta import Model, Object, Resource, Status, rules
from autoscaler.api.power import Driver, Outcome, Report
from autoscaler.api.reasons import ConditionType, Reason
from autoscaler.api.scalars import Count, Duration, ObjectName, Time


class Call(StrEnum):
    """The values of `request.call` that mean something to us."""

    INCREASE_SIZE = "NodeGroupIncreaseSize"
    DECREASE_TARGET_SIZE = "NodeGroupDecreaseTargetSize"
    DELETE_NODES = "NodeGroupDeleteNodes"
    ADOPT = "Adopt"
    SHUTDOWN_REFUSED = "ShutdownRefused"
    HOLD = "Hold"
    POD = "PendingPod"
    REBOOT = "Reboot"
    TERMINATE = "Terminate"


class SlotRef(Model):
    """The slot whose machine is wanted."""

    name: ObjectName = Field(
        json_schema_extra=rules(("self == oldSelf", "is immutable: make a claim for each slot"))
    )
    """The name of a nodes.infra.homecluster.dev in the same namespace. Immutable."""


class Request(Model):
    """The latest call that concerned this claim. Leave it out of a claim made by hand."""

    call: str | None = None
    """A method of cluster-autoscaler's service, or Adopt, ShutdownRefused, Hold, PendingPod,
    Reboot or Terminate."""
    group: str | None = None
    """The group that was asked."""
    delta: int | None = None
    """The change of size that was asked for."""
    nodes: tuple[str, ...] | None = None
    """The nodes that the call named."""


class Action(StrEnum):
    REBOOT = "Reboot"
    TERMINATE = "Terminate"


class Stop(Model):
    """The janitor's order to release the machine. Leave it out of a claim made by hand."""

    action: Action
    """After Reboot a new claim starts the machine. After Terminate this one keeps it off."""
    by: str
    """Who gave the order."""
    uid: str | None = None
    """The uid of the object that gave it."""
    boot_id: str = ""
    """The boot that it is meant for."""
    force: bool = False
    """Whether the drain is skipped."""
    off: bool = False
    """Whether the machine was off already, and so gets no shutdown pod."""
    deadline: Time | None = None
    """No shutdown begins after this time."""


class ClaimSpec(Model):
    """Which machine is wanted, by whom, and for how long."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "!has(oldSelf.stop) || has(self.stop)",
                "stop cannot be removed, as it may have begun: delete what gave the order",
            )
        )
    )

    slot_ref: SlotRef
    request: Request | None = None
    requested_by: str | None = None
    """Who wants the machine."""
    requested_at: Time | None = None
    """When they asked."""
    deadline_at: Time | None = None
    """When the boot fails, unless the kubelet is back. Overrides maxNodeProvisionTime."""
    max_node_provision_time: Duration | None = None
    """How long the boot may take. The default is the group's."""
    hold_until: Time | None = None
    """Keeps cluster-autoscaler from putting the machine to sleep before this time."""
    ttl_seconds_after_finished: Count = 3600
    """How long a failed or completed claim is kept."""
    stop: Stop | None = None


class ClaimPhase(StrEnum):
    PENDING = "pending"
    BOOTING = "booting"
    READY = "ready"
    FAILED = "failed"
    COMPLETED = "completed"


class Direction(StrEnum):
    STARTUP = "startup"
    SHUTDOWN = "shutdown"


class RunState(StrEnum):
    REQUESTED = "Requested"
    WAITING = "Waiting"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    NEVER_STARTED = "NeverStarted"
    VANISHED = "Vanished"


class PowerRun(Model):
    """One run of a power pod. It is recorded before its Job is made, so that it runs once."""

    job: str
    """The Job's name."""
    attempt: int
    """Counts from 1."""
    state: RunState = RunState.REQUESTED
    """How far the pod got. Vanished means that the Job was deleted before it ended."""
    exit_code: int | None = None
    """The command's exit code."""
    obstacle: str | None = None
    """What keeps, or kept, the pod from starting."""
    ended_at: Time | None = None
    """When the end was seen."""
    withdrawn: bool | None = None
    """Whether the operator deleted the Job while its pod was still waiting."""
    boot_id: str | None = None
    """The boot that a shutdown was meant for."""
    silent_before: bool | None = None
    """Whether the kubelet was silent already, so that its silence proves nothing."""
    driver: Driver | None = Field(default=None, description="Absent for the slot's own pod.")
    report: Report | None = None
    cut: bool | None = None
    """Whether this run cuts the power."""
    repeats: bool | None = None
    """Whether an earlier run got through, and this one only says it again."""
    found_on: bool | None = None
    """Whether the machine was on before any run of this claim."""

    @property
    def outcome(self) -> Outcome | None:
        return self.report.outcome if self.report else None


class ClaimStatus(Status):
    """How far the request has got."""

    phase: ClaimPhase = ClaimPhase.PENDING
    """pending, booting and ready are live; failed and completed are final."""
    attempt: int | None = None
    """How many startup Jobs were made."""
    reason: str | None = None
    """What the claim waits for, or how it ended."""
    started_at: Time | None = None
    """When the boot began."""
    returned_at: Time | None = None
    """When the kubelet was back."""
    plugins_ready_at: Time | None = None
    """Since when the device plugins' pods have been Ready, after a resume from suspend."""
    ready_at: Time | None = None
    """When the machine went into service."""
    silent_since: Time | None = None
    """Since when the kubelet has not reported."""
    released_at: Time | None = None
    """When the drain began."""
    finished_at: Time | None = None
    """When the claim became final."""
    replaced_by: str | None = None
    """The claim that took over cluster-autoscaler's request when this boot failed."""
    startup: PowerRun | None = None
    """The latest run of the startup pod."""
    shutdown: PowerRun | None = None
    """The latest run of the shutdown pod."""


_NO_STATUS = ClaimStatus()


class Claim(Object):
    """One request for one machine. Creating it wakes the machine; deleting it puts it to sleep."""

    resource: ClassVar[Resource] = Resource(keys.API_VERSION, "NodeClaim", "nodeclaims")

    spec: ClaimSpec
    status: ClaimStatus | None = None

    @property
    def state(self) -> ClaimStatus:
        """The status, or that of a claim which the controller has not seen yet."""
        return self.status or _NO_STATUS

    @property
    def phase(self) -> ClaimPhase:
        return self.state.phase

    @property
    def slot_name(self) -> str:
        return self.spec.slot_ref.name

    @property
    def call(self) -> str | None:
        return self.spec.request.call if self.spec.request else None

    @property
    def message(self) -> str:
        ready = self.state.condition(ConditionType.READY)
        return ready.message if ready else ""

    @property
    def final(self) -> bool:
        return self.phase in (ClaimPhase.FAILED, ClaimPhase.COMPLETED)

    @property
    def live(self) -> bool:
        return not (self.final or self.deleting or self.spec.stop)

    @property
    def stop(self) -> Stop | None:
        """The order that counts. Whoever deletes the claim wants a plain release after all."""
        return None if self.deleting else self.spec.stop

    @property
    def forced(self) -> bool:
        return self.stop is not None and self.stop.force

    @property
    def rebooted_boot(self) -> str | None:
        """The boot that is replaced by the reboot which this claim is either half of."""
        if stop := self.spec.stop:
            return stop.boot_id if stop.action is Action.REBOOT else None
        return self.annotations.get(keys.REBOOT_OF)

    @property
    def rebooting(self) -> bool:
        """Whether that reboot is going on."""
        if self.deleting or self.rebooted_boot is None:
            return False
        if not self.spec.stop:
            return self.live and self.phase is not ClaimPhase.READY
        stopped = self.state.reason in (Reason.POWERED_OFF, Reason.BOOTED_AGAIN)
        return self.has_finalizer and (stopped or not self.final)

    @property
    def terminated(self) -> bool:
        """Such a claim does not expire, and keeps its slot out of scale-ups."""
        ordered = self.stop is not None and self.stop.action is Action.TERMINATE
        return ordered and self.state.reason == Reason.POWERED_OFF

    @property
    def has_finalizer(self) -> bool:
        """Our finalizer is the lock on the slot: it stays until the claim's work is done."""
        return keys.CLAIM_FINALIZER in self.metadata.finalizers

    def is_for(self, slot_uid: str | None) -> bool:
        """False for a claim that an earlier slot of the same name left behind."""
        ours = (o for o in self.metadata.owner_references if o.api_version.startswith(keys.DOMAIN))
        owners = {owner.uid for owner in ours if owner.kind == "Node"}
        return not owners or slot_uid in owners

    def run(self, direction: Direction) -> PowerRun | None:
        return self.state.startup if direction is Direction.STARTUP else self.state.shutdown
