"""The gRPC service, as a client sees it."""

import base64
import json

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.group import Group
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests
from autoscaler.lab.kubelet import Hardware
from autoscaler.provider.generated import externalgrpc_pb2 as pb
from autoscaler.provider.server import SERVICE
from tests.harness import DATA
from tests.manifests import script

STUCK = {"boots": False}


def priced(rate):
    return {"hourlyRate": rate, "podRate": "0.002"}


def fake_node(instance_id):
    annotations = {keys.FAKE_NODE_REASON: "unregistered"}
    return {"name": instance_id, "providerID": instance_id, "annotations": annotations}


async def instances(lab):
    return list((await lab.call("NodeGroupNodes", id="pool")).instances)


async def group_of(lab, **node):
    return (await lab.call("NodeGroupForNode", node=node)).nodeGroup.id


async def test_requests_recorded_from_1_30_replay_without_a_fault(lab):
    for name, rate in (("a1", 0.1), ("a2", 0.2), ("b1", 0.3), ("b2", 0.4)):
        await lab.add(name, group=name[0], pricing=priced(rate))
    await lab.apply({**manifests.group("b"), "spec": {}})
    await lab.start("a", maxNodeProvisionTime="90s")

    answers = []
    for line in (DATA / "cluster-autoscaler-1.30-requests.jsonl").read_text().splitlines():
        record = json.loads(line)
        method, asked = SERVICE.methods_by_name[record["method"]], record["decoded"]
        call = lab.channel.unary_unary(f"/{SERVICE.full_name}/{method.name}")
        raw = await call(base64.b64decode(record["request_b64"]), wait_for_ready=True)
        answers.append((method.name, asked, getattr(pb, method.output_type.name).FromString(raw)))
        if method.name == "NodeGroupIncreaseSize":
            await lab.in_service(f"{asked['id']}1")
        elif method.name == "NodeGroupDeleteNodes" and asked["nodes"][0]["name"] == "a1":
            await lab.asleep("a1")

    def to(method):
        return [(asked, answer) for name, asked, answer in answers if name == method]

    assert len(answers) == 42
    assert lab.commands() == {"a1": ["on", "soft"], "b1": ["on"]}
    assert [answer.nodeGroup.id for _, answer in to("NodeGroupForNode")] == [
        *[""] * 6, "a", "", "", "b", "", "a"
    ]  # fmt: skip
    assert [answer.price for _, answer in to("PricingPodPrice")] == [0.002, 0.002]
    assert [answer.price for _, answer in to("PricingNodePrice")][:2] == [0.1, 0.3]
    (_, for_a), (_, for_b) = to("NodeGroupGetOptions")[:2]
    options = for_a.nodeGroupAutoscalingOptions
    assert options.MaxNodeProvisionTime.duration == 90 * 10**9
    assert options.scaleDownUnreadyTime.duration == 10 * 10**9
    assert options.scaleDownUtilizationThreshold == 0.5
    assert not for_b.HasField("nodeGroupAutoscalingOptions")


async def test_a_bad_call_gets_the_fitting_status_and_changes_nothing(lab):
    await lab.add("up", "running")
    await lab.add("other", "running", group="second")
    await lab.add("down")
    await lab.apply(manifests.group("second"))
    await lab.start()
    before = await lab.versions()

    up = {"name": "up"}
    for method, fields in {
        "NodeGroupTargetSize": {},
        "NodeGroupIncreaseSize": {"delta": 1},
        "NodeGroupDecreaseTargetSize": {"delta": -1},
        "NodeGroupDeleteNodes": {"nodes": [up]},
        "NodeGroupNodes": {},
        "NodeGroupTemplateNodeInfo": {},
        "NodeGroupGetOptions": {},
    }.items():
        code, message = await lab.refused(method, id="nope", **fields)
        assert (code, "'nope'" in message) == ("NOT_FOUND", True), method

    for method, fields, expected in [
        ("NodeGroupIncreaseSize", {"delta": 0}, "INVALID_ARGUMENT"),
        ("NodeGroupIncreaseSize", {"delta": -1}, "INVALID_ARGUMENT"),
        ("NodeGroupDecreaseTargetSize", {"delta": 0}, "INVALID_ARGUMENT"),
        ("NodeGroupDecreaseTargetSize", {"delta": 1}, "INVALID_ARGUMENT"),
        ("NodeGroupDecreaseTargetSize", {"delta": -1}, "FAILED_PRECONDITION"),
        ("NodeGroupDeleteNodes", {"nodes": []}, "INVALID_ARGUMENT"),
        ("NodeGroupDeleteNodes", {"nodes": [up, {}]}, "INVALID_ARGUMENT"),
        ("NodeGroupDeleteNodes", {"nodes": [up, {"name": "ghost"}]}, "NOT_FOUND"),
        ("NodeGroupDeleteNodes", {"nodes": [up, {"name": "other"}]}, "INVALID_ARGUMENT"),
        (
            "NodeGroupDeleteNodes",
            {"nodes": [up, fake_node("nodeclaim://second/other-1")]},
            "INVALID_ARGUMENT",
        ),
    ]:
        assert (await lab.refused(method, id="pool", **fields))[0] == expected, (method, fields)

    backwards = {"startTime": {"seconds": 9}, "endTime": {"seconds": 1}}
    assert (await lab.refused("NodeGroupIncreaseSize", id="second", delta=1))[
        0
    ] == "RESOURCE_EXHAUSTED"
    assert (await lab.refused("NodeGroupForNode"))[0] == "INVALID_ARGUMENT"
    assert (await lab.refused("PricingNodePrice"))[0] == "INVALID_ARGUMENT"
    assert (await lab.refused("PricingNodePrice", node={"name": "ghost"}))[0] == "NOT_FOUND"
    assert (await lab.refused("PricingPodPrice", **backwards))[0] == "INVALID_ARGUMENT"
    with pytest.raises(grpc.aio.AioRpcError, match="INVALID_ARGUMENT"):
        await lab.channel.unary_unary(f"/{SERVICE.full_name}/NodeGroupDeleteNodes")(b"\xff\xff")
    assert await lab.versions() == before
    assert lab.commands() == {}


async def test_sizes_reflect_our_own_writes_at_once(lab):
    await lab.add("up", "running")
    for name, rate in (("dear", 9), ("cheap", 1), ("middle", 5)):
        await lab.add(name, hardware=Hardware(**STUCK), pricing=priced(rate))
    await lab.start()
    assert await lab.sizes() == (0, 1, 4)

    await lab.call("NodeGroupIncreaseSize", id="pool", delta=2)
    assert await lab.sizes() == (0, 3, 4)
    assert sorted(instance.id for instance in await instances(lab)) == [
        "nodeclaim://pool/cheap-1",
        "nodeclaim://pool/middle-1",
    ]
    claim = await lab.live_claim("cheap")
    assert claim.labels == {"group": "pool", keys.NODE_SLOT: "cheap"}
    assert claim.metadata.finalizers == (keys.CLAIM_FINALIZER,)
    assert [(o.kind, o.name) for o in claim.metadata.owner_references] == [("Node", "cheap")]

    # Only one more can be had: that is an OK, and maxSize tells the rest.
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=5)
    assert await lab.sizes() == (0, 4, 4)

    await lab.call("NodeGroupDeleteNodes", id="pool", nodes=[{"name": "up"}])
    assert await lab.sizes() == (0, 3, 3)
    await lab.call("NodeGroupDeleteNodes", id="pool", nodes=[{"name": "up"}])
    await lab.asleep("up")
    await lab.equals(lab.sizes, (0, 3, 4))
    assert lab.machines["up"].commands == ["soft"]


async def test_a_boot_begun_by_hand_is_taken_over_and_can_be_handed_back(lab):
    machine = await lab.add("slow", hardware=Hardware(**STUCK), pricing=priced(9))
    await lab.add("spare")
    await lab.start()
    await lab.wake("slow")
    await lab.says("slow", "WaitingForKubelet")
    assert (await lab.sizes(), await instances(lab)) == ((0, 0, 2), [])

    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    assert await lab.sizes() == (0, 1, 2)
    (instance,) = await instances(lab)
    assert instance.status.instanceState == pb.InstanceStatus.instanceCreating
    assert await group_of(lab, **fake_node(instance.id)) == "pool"

    await lab.call("NodeGroupDecreaseTargetSize", id="pool", delta=-1)
    assert (await lab.sizes(), await instances(lab)) == ((0, 0, 2), [])
    await lab.sees(
        Slot, "slow", lambda s: s.status.last_claim.call == "NodeGroupDecreaseTargetSize"
    )
    assert (await lab.live_claim("slow")).phase == "booting"
    assert (lab.commands(), machine.powered) == ({"slow": ["on"]}, True)


async def test_a_restarted_callers_first_request_takes_its_own_earlier_boots_over(lab):
    for name in "abcd":
        await lab.add(name, hardware=Hardware(**STUCK))
    await lab.start()
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=2)
    await lab.call("GPULabel")
    assert await lab.sizes() == (0, 2, 4)
    for target in (2, 3):
        await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
        assert await lab.sizes() == (0, target, 4)


async def test_decreasing_the_target_cancels_a_claim_that_has_not_begun(lab):
    await lab.add("w1", maintenance=True)
    await lab.start()
    await lab.wake("w1")
    await lab.says("w1", "Maintenance")
    await lab.operator.process.stop()
    # As the provider leaves a claim that the controller has not reached yet.
    await lab.patch(
        Claim, "wake-w1", {"spec": {"request": {"call": "NodeGroupDecreaseTargetSize"}}}
    )
    await lab.patch(Slot, "w1", {"spec": {"maintenance": False}})
    await lab.operator.start()
    assert "withdrew" in (await lab.event("w1", "ClaimCancelled"))["message"]
    await lab.asleep("w1")
    assert lab.commands() == {}


async def test_deleting_an_instance_fails_its_boot_but_spares_a_machine_that_is_back(lab):
    stuck = await lab.add("stuck", "running")
    await lab.add("fine")
    await lab.start()
    await lab.put_to_sleep("stuck")
    stuck.hardware.boots = False
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=2)
    stale = [fake_node(instance.id) for instance in await instances(lab)]
    assert len(stale) == 2
    await lab.in_service("fine")
    await lab.says("stuck", "WaitingForKubelet")

    await lab.call("NodeGroupDeleteNodes", id="pool", nodes=stale)
    assert await instances(lab) == []
    assert (await lab.sizes())[1] == 1
    await lab.says("stuck", "BootTimeout", "SetAside")
    await lab.until(lambda: stuck.commands == ["on", "soft"], "the one shutdown")
    assert lab.machines["fine"].commands == ["on"]
    assert (await lab.live_claim("fine")).phase == "ready"


async def test_the_last_failed_boot_is_an_instance_error_until_it_is_deleted(lab):
    await lab.add("w1", startupPodSpec=script("exit 7"))
    await lab.start()
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await lab.says("w1", "StartupFailed", "SetAside")
    (instance,) = await instances(lab)
    error = instance.status.errorInfo
    assert (error.errorCode, error.instanceErrorClass) == ("StartupFailed", 99)
    assert "exited 7" in error.errorMessage
    assert await lab.sizes() == (0, 0, 0)

    await lab.call("NodeGroupDeleteNodes", id="pool", nodes=[fake_node(instance.id)])
    assert await instances(lab) == []
    assert await lab.jobs("shutdown") == []


async def test_a_node_is_hidden_until_the_callers_own_view_shows_it_delivered(lab):
    await lab.add("up", "running")
    await lab.add("new", "new", hardware=Hardware(**STUCK))
    await lab.start()
    assert await group_of(lab, name="up") == "pool"
    assert await group_of(lab, name="up", annotations={keys.PARKED: "true"}) == ""
    assert await group_of(lab, name="control-plane") == ""

    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await lab.says("new", "WaitingForKubelet")
    assert await group_of(lab, name="new") == ""


async def test_a_group_without_its_object_is_listed_only_while_machines_run(lab):
    await lab.add("up", "running")
    await lab.add("down")
    await lab.apply(manifests.group("empty"))
    await lab.start(minSize=0)

    async def listed():
        return [group.id for group in (await lab.call("NodeGroups")).nodeGroups]

    assert await listed() == ["pool"]
    await lab.delete(Group, "pool")
    await lab.equals(lab.sizes, (1, 1, 1))
    assert "create the Group pool" in await lab.says("down", "GroupNotFound")
    assert (await lab.refused("NodeGroupIncreaseSize", id="pool", delta=1))[
        0
    ] == "RESOURCE_EXHAUSTED"
    assert lab.commands() == {}

    lab.machines["up"].cut_power()
    await lab.release("up")
    await lab.equals(listed, [])


async def test_both_generations_get_the_same_template_options_and_prices(lab):
    labels = {keys.GPU_PRODUCT: "RTX-3090"}
    await lab.add("w1", hardware=Hardware(labels=labels), pricing=priced("0.5"))
    await lab.start(scaleDownUnneededTime="1h30m", scaleDownUtilizationThreshold="70%")

    answer = await lab.call("NodeGroupTemplateNodeInfo", id="pool")
    node = pb.Node.FromString(answer.nodeBytes)
    assert node == answer.nodeInfo
    assert {r: q.string for r, q in node.status.allocatable.items()} == {
        "cpu": "4",
        "memory": "8Gi",
        "pods": "110",
    }
    assert node.status.capacity == node.status.allocatable
    assert [(c.type, c.status) for c in node.status.conditions] == [("Ready", "True")]
    assert (node.spec.unschedulable, list(node.spec.taints)) == (False, [])
    assert {keys.OS, keys.ARCH, keys.HOSTNAME} <= set(node.metadata.labels)
    assert keys.ASLEEP not in node.metadata.labels

    for defaults in (
        {"scaleDownUnreadyTime": {"duration": 20 * 10**9}},
        {"scaleDownUnreadyDuration": {"seconds": 20}},
    ):
        answer = await lab.call("NodeGroupGetOptions", id="pool", defaults=defaults)
        options = answer.nodeGroupAutoscalingOptions
        assert options.scaleDownUtilizationThreshold == 0.7
        assert options.scaleDownUnneededTime.duration == 5400 * 10**9
        assert options.scaleDownUnneededDuration.seconds == 5400
        assert options.scaleDownUnreadyTime.duration == 20 * 10**9
        assert options.scaleDownUnreadyDuration.seconds == 20
        assert options.HasField("MaxNodeProvisionTime")

    template = {"name": "template-node-for-pool-1", "annotations": dict(node.metadata.annotations)}
    for start, end in (("startTime", "endTime"), ("startTimestamp", "endTimestamp")):
        period = {start: {"seconds": 100}, end: {"seconds": 7300}}
        assert (await lab.call("PricingNodePrice", node=template, **period)).price == 1
        assert (await lab.call("PricingNodePrice", node={"name": "w1"}, **period)).price == 1
        assert (await lab.call("PricingPodPrice", **period)).price == 0.004

    assert (await lab.call("GPULabel")).label == f"{keys.DOMAIN}/no-gpu-label"
    assert list((await lab.call("GetAvailableGPUTypes")).gpuTypes) == ["RTX-3090"]


async def test_a_group_of_unknown_size_has_a_safe_template_and_says_what_to_do(lab):
    await lab.add("w1", "new")
    await lab.start()
    assert list((await lab.template()).status.allocatable) == ["pods"]
    group = await lab.sees(Group, "pool", lambda g: g.status and g.status.condition("SizeUnknown"))
    assert "nodeCapacity" in group.status.condition("SizeUnknown").message

    await lab.wake("w1")
    await lab.in_service("w1")
    await lab.release("w1")
    await lab.asleep("w1")
    assert (await lab.template()).status.allocatable["memory"].string == "8Gi"
    await lab.sees(Group, "pool", lambda group: not group.status.condition("SizeUnknown"))


async def test_health_and_reflection_name_the_service(lab):
    await lab.start()
    request = health_pb2.HealthCheckRequest(service=SERVICE.full_name)
    health = await health_pb2_grpc.HealthStub(lab.channel).Check(request, wait_for_ready=True)
    assert health.status == health.SERVING

    ask = reflection_pb2.ServerReflectionRequest(list_services="")
    stream = reflection_pb2_grpc.ServerReflectionStub(lab.channel).ServerReflectionInfo(iter([ask]))
    (answer,) = [answer async for answer in stream]
    assert SERVICE.full_name in [service.name for service in answer.list_services_response.service]
    assert len(SERVICE.methods) == 15
