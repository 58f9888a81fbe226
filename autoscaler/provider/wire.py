"""Our values as protobuf messages, for both generations of the wire format."""

from datetime import timedelta
from typing import NamedTuple

from autoscaler.api.claim import Claim
from autoscaler.api.group import GroupSpec
from autoscaler.policy.node_group import NodeGroup
from autoscaler.policy.template import Template
from autoscaler.provider.generated import externalgrpc_pb2 as pb

# cluster-autoscaler matches an instance with the Node of that providerID, and never cleans up a
# failed boot that matches. No kubelet uses this scheme.
_INSTANCE_SCHEME = "nodeclaim://"
_OTHER_ERROR = 99
# The Group's field, then the old and the new field of the message.
_DURATIONS = (
    ("scale_down_unneeded_time", "scaleDownUnneededTime", "scaleDownUnneededDuration"),
    ("scale_down_unready_time", "scaleDownUnreadyTime", "scaleDownUnreadyDuration"),
    ("max_node_provision_time", "MaxNodeProvisionTime", "MaxNodeProvisionDuration"),
)
_SCALARS = (
    ("scale_down_utilization_threshold", "scaleDownUtilizationThreshold"),
    ("scale_down_gpu_utilization_threshold", "scaleDownGpuUtilizationThreshold"),
    ("zero_or_max_node_scaling", "zeroOrMaxNodeScaling"),
    ("ignore_daemon_sets_utilization", "ignoreDaemonSetsUtilization"),
)


class InstanceId(NamedTuple):
    """The ID under which cluster-autoscaler knows an unfinished boot."""

    group: str
    claim: str

    def __str__(self) -> str:
        return f"{_INSTANCE_SCHEME}{self.group}/{self.claim}"


def instance_id(node: pb.ExternalGrpcNode) -> InstanceId | None:
    """Return the instance that a placeholder node of cluster-autoscaler's stands for, or None."""
    for text in (node.providerID, node.name):
        if text.startswith(_INSTANCE_SCHEME):
            group, _, claim = text.removeprefix(_INSTANCE_SCHEME).partition("/")
            return InstanceId(group, claim)
    return None


def instance(group: str, claim: Claim) -> pb.Instance:
    """Return a boot as an instance that is being created, with an error if it has failed."""
    status = pb.InstanceStatus(instanceState=pb.InstanceStatus.instanceCreating)
    if claim.final:
        status.errorInfo.errorCode = claim.state.reason or ""
        status.errorInfo.errorMessage = claim.message
        status.errorInfo.instanceErrorClass = _OTHER_ERROR
    return pb.Instance(id=str(InstanceId(group, claim.name)), status=status)


def node_group(group: NodeGroup) -> pb.NodeGroup:
    debug = (
        f"{group.name}: {len(group.members)} slots, target {group.target}, {len(group.spare)} free"
    )
    return pb.NodeGroup(id=group.name, minSize=group.min_size, maxSize=group.max_size, debug=debug)


def template_node(group: str, template: Template) -> pb.Node:
    size = {resource: pb.Quantity(string=q) for resource, q in template.capacity.items()}
    return pb.Node(
        metadata=pb.ObjectMeta(
            name=group, labels=template.labels, annotations=template.annotations
        ),
        spec=pb.NodeSpec(
            taints=[pb.Taint(key=t.key, value=t.value, effect=t.effect) for t in template.taints]
        ),
        status=pb.NodeStatus(
            capacity=size,
            allocatable=size,
            conditions=[pb.NodeCondition(type="Ready", status="True")],
        ),
    )


def hours(request: pb.PricingNodePriceRequest | pb.PricingPodPriceRequest) -> float:
    """Return the length of the period to price, from whichever fields the caller has set."""
    new = request.HasField("endTimestamp")
    start = request.startTimestamp if new else request.startTime
    end = request.endTimestamp if new else request.endTime
    return (end.seconds - start.seconds + (end.nanos - start.nanos) / 1e9) / 3600


def options(
    spec: GroupSpec, defaults: pb.NodeGroupAutoscalingOptions
) -> pb.NodeGroupAutoscalingOptions | None:
    """Return the caller's defaults with the Group's overrides, or None if it overrides none."""
    if all(getattr(spec, ours) is None for ours, *_ in (*_DURATIONS, *_SCALARS)):
        return None
    merged = pb.NodeGroupAutoscalingOptions()
    for ours, theirs in _SCALARS:
        value = getattr(spec, ours)
        setattr(merged, theirs, getattr(defaults, theirs) if value is None else value)
    present = {field.name for field, _ in defaults.ListFields()}
    for ours, old, new in _DURATIONS:
        if (override := getattr(spec, ours)) is not None:
            nanoseconds = override // timedelta(microseconds=1) * 1000
        elif new in present:
            nanoseconds = getattr(defaults, new).ToNanoseconds()
        else:
            nanoseconds = getattr(defaults, old).duration
        # Assigning marks each as present even at zero. An absent one panics an old caller.
        getattr(merged, old).duration = nanoseconds
        getattr(merged, new).FromNanoseconds(nanoseconds)
    return merged
