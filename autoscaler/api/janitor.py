"""The janitor's custom resources: RebootNode, TerminateNode and GPUReset.

They have the names that NVIDIA's NVSentinel uses, so that objects written for it work here.
"""

from enum import StrEnum
from typing import Annotated, ClassVar, Self

from pydantic import Field

from autoscaler.api import keys
from autoscaler.api.meta import Model, Object, Resource, Status, rules
from autoscaler.api.scalars import ObjectName, Time

GROUP = "janitor.dgxc.nvidia.com"
API_VERSION = f"{GROUP}/v1alpha1"
FINALIZER = f"{GROUP}/finalizer"

TTL = "nvsentinel.nvidia.com/ttl"
EXPIRY = "nvsentinel.nvidia.com/expiry"
PRESERVE = "nvsentinel.nvidia.com/preserve"
PROGRESS = keys.PROGRESS

# On a slot: another janitor's order counts as forced while the machine's kubelet is silent.
FORCE_WHEN_SILENT = f"{keys.DOMAIN}/force-when-silent"

GPU_UUID = r"^GPU-[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
PCI_BUS_ID = r"^[0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.[0-9a-fA-F]$"
IMMUTABLE = "is immutable: make another object"


class Step(StrEnum):
    """The condition types of the janitor's objects."""

    SIGNAL_SENT = "SignalSent"
    NODE_READY = "NodeReady"
    NODE_TERMINATED = "NodeTerminated"
    MANUAL_MODE = "ManualMode"

    READY = "Ready"
    SERVICES_TORN_DOWN = "ServicesTornDown"
    RESET_JOB_CREATED = "ResetJobCreated"
    RESET_JOB_COMPLETED = "ResetJobCompleted"
    SERVICES_RESTORED = "ServicesRestored"
    COMPLETE = "Complete"


class Cause(StrEnum):
    """The reasons in the janitor's conditions. docs/janitor.md explains each one."""

    INITIALIZING = "Initializing"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    TIMEOUT = "Timeout"
    RESTORED = "RestoredFromBackup"
    OUTSIDE_ACTOR_REQUIRED = "OutsideActorRequired"
    NODE_ALREADY_UNDER_MAINTENANCE = "NodeAlreadyUnderMaintenance"

    PENDING = "Pending"
    RESOURCE_CONTENTION = "ResourceContention"
    READY_FOR_RESET = "ReadyForReset"
    NODE_NOT_FOUND = "NodeNotFound"
    NODE_NOT_READY = "NodeNotReady"
    GPU_ALREADY_UNDER_MAINTENANCE = "GPUAlreadyUnderMaintenance"
    SKIPPED = "Skipped"
    TEARING_DOWN_SERVICES = "TearingDownServices"
    SERVICE_TEARDOWN_SUCCEEDED = "ServiceTeardownSucceeded"
    SERVICE_TEARDOWN_TIMEOUT_EXCEEDED = "ServiceTeardownTimeoutExceeded"
    CREATING_RESET_JOB = "CreatingResetJob"
    RESET_JOB_CREATION_SUCCEEDED = "ResetJobCreationSucceeded"
    RESET_JOB_CREATION_FAILED = "ResetJobCreationFailed"
    RESET_JOB_RUNNING = "ResetJobRunning"
    RESET_JOB_SUCCEEDED = "ResetJobSucceeded"
    RESET_JOB_FAILED = "ResetJobFailed"
    RESET_JOB_NOT_FOUND = "ResetJobNotFound"
    RESTORING_SERVICES = "RestoringServices"
    SERVICE_RESTORE_SUCCEEDED = "ServiceRestoreSucceeded"
    RESTORE_TIMEOUT_EXCEEDED = "RestoreTimeoutExceeded"
    GPU_RESET_SUCCEEDED = "GPUResetSucceeded"


class OperationSpec(Model):
    """The part of the spec that all three of the janitor's kinds have."""

    node_name: ObjectName = Field(json_schema_extra=rules(("self == oldSelf", IMMUTABLE)))
    """The name of the Kubernetes Node to act on, as `kubectl get nodes` shows it. It cannot be
    changed."""


class OperationStatus(Status):
    """The part of the status that all three of the janitor's kinds have."""

    start_time: Time | None = None
    """When the work began. The timeout counts from here."""
    completion_time: Time | None = None
    """When the work ended, whether it succeeded or failed."""


class Operation(Object):
    """A request to the janitor: the base of RebootNode, TerminateNode and GPUReset."""

    spec: OperationSpec
    status: OperationStatus | None = None

    @property
    def node_name(self) -> str:
        return self.spec.node_name

    @property
    def title(self) -> str:
        """The object's kind and name, such as RebootNode/stuck-driver."""
        return f"{self.resource.kind}/{self.name}"

    @property
    def state(self) -> OperationStatus:
        """The object's status, or an empty one if none has been written yet."""
        return self.status or OperationStatus()

    @property
    def complete(self) -> bool:
        return self.state.completion_time is not None

    def without_finalizer(self) -> Self:
        others = tuple(f for f in self.metadata.finalizers if f != FINALIZER)
        return self.with_metadata(finalizers=others)


class PowerSpec(OperationSpec):
    """Which machine to shut down, and whether it is drained first."""

    force: bool = False
    """If true, the machine is shut down without a drain, and even if its kubelet is silent. Node
    exclusions and guards still apply. Default: false."""


class PowerStatus(OperationStatus):
    """How far the request has got."""

    boot_id: str | None = Field(default=None, alias="bootID")
    """The Node's bootID before the reboot or termination. The request is meant for that boot
    only."""


class PowerOperation(Operation):
    """A request that shuts a machine down: the base of RebootNode and TerminateNode."""

    goal: ClassVar[Step]
    """The type of the condition that says how the operation ended."""

    spec: PowerSpec
    status: PowerStatus | None = None

    @property
    def state(self) -> PowerStatus:
        return self.status or PowerStatus()


class RebootNode(PowerOperation):
    """A RebootNode asks the janitor to drain a machine, power it off and on, and take it back into
    service.
    """

    resource: ClassVar[Resource] = Resource(API_VERSION, "RebootNode", "rebootnodes", False)
    goal: ClassVar[Step] = Step.NODE_READY


class TerminateNode(PowerOperation):
    """A TerminateNode asks the janitor to drain a machine, power it off, delete its Node and keep
    it out of scale-ups.
    """

    resource: ClassVar[Resource] = Resource(API_VERSION, "TerminateNode", "terminatenodes", False)
    goal: ClassVar[Step] = Step.NODE_TERMINATED


class GpuSelector(Model):
    """Which GPUs to reset. By default all of the node's GPUs are reset. It cannot be changed."""

    uuids: tuple[Annotated[str, Field(pattern=GPU_UUID)], ...] = ()
    """The UUIDs of GPUs to reset, as `nvidia-smi -L` prints them."""
    pci_bus_ids: tuple[Annotated[str, Field(pattern=PCI_BUS_ID)], ...] = Field(
        default=(), alias="pciBusIDs"
    )
    """The PCI addresses of GPUs to reset, such as 0000:01:00.0."""

    @property
    def gpus(self) -> tuple[str, ...]:
        return (*self.uuids, *self.pci_bus_ids)


class ResetSpec(OperationSpec):
    """Which GPUs to reset, and on which node."""

    selector: GpuSelector | None = None

    @property
    def gpus(self) -> tuple[str, ...]:
        """The UUIDs and PCI addresses of the GPUs to reset. An empty tuple means every GPU."""
        return self.selector.gpus if self.selector else ()


class ResetPhase(StrEnum):
    """How far a GPUReset has got, in one word."""

    PENDING = "Pending"
    IN_PROGRESS = "InProgress"
    TERMINATING = "Terminating"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    UNKNOWN = "Unknown"


class JobRef(Model):
    """The Job that runs the reset."""

    api_version: str | None = None
    """The Job's API version, which is always batch/v1."""
    kind: str | None = None
    """The kind, which is always Job."""
    namespace: str | None = None
    """The Job's namespace, which is the operator's."""
    name: str = ""
    """The Job's name."""
    uid: str | None = None
    """The Job's uid."""


class ManagedServices(Model):
    """The GPU Operator's services that are stopped on the node for the reset. This is recorded
    before they are stopped.
    """

    node_labels: tuple[str, ...] = ()
    """The node labels that deploy those services. They are restored however the reset ends."""


class ResetStatus(OperationStatus):
    """How far the reset has got."""

    phase: ResetPhase | None = None
    """A summary of the conditions in one word."""
    job_ref: JobRef | None = None
    managed_services: ManagedServices | None = None


class GPUReset(Operation):
    """A GPUReset asks the janitor to reset a node's GPUs. The GPU Operator's services on the node
    are stopped meanwhile. Your own pods are not drained, so move them first.
    """

    resource: ClassVar[Resource] = Resource(API_VERSION, "GPUReset", "gpuresets", False)

    spec: ResetSpec = Field(
        json_schema_extra=rules(
            (
                "has(self.selector) ? has(oldSelf.selector) && self.selector == oldSelf.selector"
                " : !has(oldSelf.selector)",
                f"selector {IMMUTABLE}",
            )
        )
    )
    status: ResetStatus | None = None

    @property
    def state(self) -> ResetStatus:
        return self.status or ResetStatus()


KINDS: tuple[type[Operation], ...] = (RebootNode, TerminateNode, GPUReset)
