"""cluster-autoscaler's 15 calls. Reads come from memory, and are not logged."""

import time

import grpc
from google.protobuf.any_pb2 import Any as AnyMessage

from autoscaler.api import keys
from autoscaler.api.claim import ClaimPhase
from autoscaler.policy import prices
from autoscaler.policy.devices import gpus
from autoscaler.policy.node_group import NodeGroup
from autoscaler.policy.slot_view import SlotView
from autoscaler.provider import wire
from autoscaler.provider.errors import RefusedError
from autoscaler.provider.generated import externalgrpc_pb2 as pb
from autoscaler.provider.node_groups import ListedGroups
from autoscaler.provider.scaling import Scaler
from autoscaler.runtime.log import Logger
from autoscaler.state.cluster import Cluster

log = Logger("grpc-server")

# People grep for this line, so its words are part of the interface.
_DISAGREEMENT = (
    "NodeGroupTemplateNodeInfo: the slots of a group disagree on their declared node metadata, "
    "the keys named are left out of the group's template so cluster-autoscaler cannot simulate a "
    "label the group does not guarantee"
)
# The longest that `_would_mislead` hides nodes, in case the caller stops in the middle of a loop.
_LONGEST_WINDOW_SECONDS = 30


class CloudProvider:
    """Answers cluster-autoscaler. Each method is named after its RPC, and refuses by raising."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._groups = ListedGroups(cluster)
        self._scaler = Scaler(cluster, self._groups)
        self._disagreements: dict[str, str] = {}
        self._picking_examples_until = 0.0
        self._pods_naming_a_slot = cluster.pods.index(
            lambda pod: pod.name if pod.spec.awaits_a_named_slot and not pod.finished else None
        )

    # The loop.

    async def Refresh(self, _: pb.RefreshRequest) -> pb.RefreshResponse:
        self._picking_examples_until = time.monotonic() + _LONGEST_WINDOW_SECONDS
        return pb.RefreshResponse()

    async def Cleanup(self, _: pb.CleanupRequest) -> pb.CleanupResponse:
        self._picking_examples_until = 0
        return pb.CleanupResponse()

    # Groups and their nodes.

    async def NodeGroups(self, _: pb.NodeGroupsRequest) -> pb.NodeGroupsResponse:
        return pb.NodeGroupsResponse(nodeGroups=map(wire.node_group, self._groups.all()))

    async def NodeGroupForNode(
        self, request: pb.NodeGroupForNodeRequest
    ) -> pb.NodeGroupForNodeResponse:
        node = _require_name(request.node)
        node_group = None if self._not_delivered(node) else self._group_of(node)
        if node_group is None or self._would_mislead(node_group, node.name):
            return pb.NodeGroupForNodeResponse(nodeGroup=pb.NodeGroup())
        return pb.NodeGroupForNodeResponse(nodeGroup=wire.node_group(node_group))

    def _not_delivered(self, node: pb.ExternalGrpcNode) -> bool:
        """Return whether the node must be hidden, because it cannot take pods yet.

        cluster-autoscaler counts a visible node as delivered, and would then ask for another.
        """
        # The request is the caller's own view, so going by it cannot race with ours.
        if keys.PARKED in node.annotations:
            return True
        if keys.NODE_SLOT in node.labels or not (slot := self._cluster.slot_for(node.name)):
            return False
        # The caller saw this Node between its registration and our first write to it.
        claim = self._cluster.view(slot).live_claim
        return bool(claim and claim.state.startup and claim.phase is ClaimPhase.BOOTING)

    def _group_of(self, node: pb.ExternalGrpcNode) -> NodeGroup | None:
        if instance := wire.instance_id(node):
            return self._groups.find(instance.group)
        slot = self._cluster.slot_for(node.name)
        return self._groups.find(slot.group) if slot else None

    def _would_mislead(self, node_group: NodeGroup, node_name: str) -> bool:
        """Return whether the node must be hidden, so that it is not used as the group's template.

        Between Refresh and its first TargetSize, the caller looks for a running node to use in
        place of our template. Finding none makes it use ours.
        """
        if time.monotonic() > self._picking_examples_until:
            return False
        # Its copy of an example keeps our slot label, so a pod that selects that would fit any.
        if not (node_group.template.misleading_members or self._pods_naming_a_slot):
            return False
        # A deletion runs in the background, and would abort if its node had no group.
        node = self._cluster.nodes.get(node_name)
        return node is not None and not node.taint(keys.TO_BE_DELETED)

    async def NodeGroupTargetSize(
        self, request: pb.NodeGroupTargetSizeRequest
    ) -> pb.NodeGroupTargetSizeResponse:
        self._picking_examples_until = 0
        return pb.NodeGroupTargetSizeResponse(targetSize=self._groups.require(request.id).target)

    async def NodeGroupNodes(self, request: pb.NodeGroupNodesRequest) -> pb.NodeGroupNodesResponse:
        # Never a running machine: an instance that matches no providerID gets deleted, busy or not.
        node_group = self._groups.require(request.id)
        boots = (*node_group.requested_boots, *node_group.failed_boots)
        return pb.NodeGroupNodesResponse(
            instances=[wire.instance(node_group.name, c) for c in boots]
        )

    async def NodeGroupTemplateNodeInfo(
        self, request: pb.NodeGroupTemplateNodeInfoRequest
    ) -> pb.NodeGroupTemplateNodeInfoResponse:
        template = self._groups.require(request.id).template
        before = self._disagreements.pop(request.id, "")
        if template.disagreements:
            self._disagreements[request.id] = template.disagreements
            if template.disagreements != before:
                log.info(_DISAGREEMENT, nodeGroup=request.id, disagreements=template.disagreements)
        node = wire.template_node(request.id, template)
        return pb.NodeGroupTemplateNodeInfoResponse(
            nodeInfo=node, nodeBytes=node.SerializeToString()
        )

    async def NodeGroupGetOptions(
        self, request: pb.NodeGroupAutoscalingOptionsRequest
    ) -> pb.NodeGroupAutoscalingOptionsResponse:
        group = self._groups.require(request.id).group
        merged = wire.options(group.spec, request.defaults) if group else None
        return pb.NodeGroupAutoscalingOptionsResponse(nodeGroupAutoscalingOptions=merged)

    # Scaling.

    async def NodeGroupIncreaseSize(
        self, request: pb.NodeGroupIncreaseSizeRequest
    ) -> pb.NodeGroupIncreaseSizeResponse:
        await self._scaler.increase(request.id, request.delta)
        return pb.NodeGroupIncreaseSizeResponse()

    async def NodeGroupDecreaseTargetSize(
        self, request: pb.NodeGroupDecreaseTargetSizeRequest
    ) -> pb.NodeGroupDecreaseTargetSizeResponse:
        await self._scaler.decrease(request.id, request.delta)
        return pb.NodeGroupDecreaseTargetSizeResponse()

    async def NodeGroupDeleteNodes(
        self, request: pb.NodeGroupDeleteNodesRequest
    ) -> pb.NodeGroupDeleteNodesResponse:
        await self._scaler.delete(request.id, request.nodes)
        return pb.NodeGroupDeleteNodesResponse()

    # Prices.

    async def PricingNodePrice(
        self, request: pb.PricingNodePriceRequest
    ) -> pb.PricingNodePriceResponse:
        node = _require_name(request.node)
        group = node.annotations.get(keys.TEMPLATE_OF) or node.labels.get(keys.NODE_GROUP, "")
        if slot := self._cluster.slot_for(node.name):
            rate = slot.spec.pricing.hourly_rate
        elif node_group := self._groups.find(group) or self._group_of(node):
            rate = prices.next_machine_rate(node_group)
        else:
            raise RefusedError(
                grpc.StatusCode.NOT_FOUND,
                f"node: {node.name!r} is neither a slot's node nor a group's template",
            )
        return pb.PricingNodePriceResponse(price=rate * _hours(request))

    async def PricingPodPrice(
        self, request: pb.PricingPodPriceRequest
    ) -> pb.PricingPodPriceResponse:
        rate = prices.pod_rate(self._cluster.slots)
        return pb.PricingPodPriceResponse(price=rate * _hours(request))

    # GPUs.

    def _members(self) -> list[SlotView]:
        return [view for node_group in self._groups.all() for view in node_group.members]

    async def GPULabel(self, _: pb.GPULabelRequest) -> pb.GPULabelResponse:
        # The caller asks once, in its first loop, and keeps the answer for life. So the question
        # tells of a new caller.
        self._scaler.caller_restarted()
        return pb.GPULabelResponse(label=gpus.label())

    async def GetAvailableGPUTypes(
        self, _: pb.GetAvailableGPUTypesRequest
    ) -> pb.GetAvailableGPUTypesResponse:
        models = gpus.products(self._members())
        return pb.GetAvailableGPUTypesResponse(gpuTypes={model: AnyMessage() for model in models})


def _require_name(node: pb.ExternalGrpcNode) -> pb.ExternalGrpcNode:
    if not (node.name or node.providerID):
        raise RefusedError(grpc.StatusCode.INVALID_ARGUMENT, "node: send the node, with its name")
    return node


def _hours(request: pb.PricingNodePriceRequest | pb.PricingPodPriceRequest) -> float:
    if (hours := wire.hours(request)) < 0:
        raise RefusedError(grpc.StatusCode.INVALID_ARGUMENT, "endTime: must not precede startTime")
    return hours
