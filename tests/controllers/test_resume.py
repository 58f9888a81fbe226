"""A machine that suspends comes back with its old boot id, and at first its old device counts."""

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Node, Pod
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests
from autoscaler.lab.driver import Driver
from autoscaler.lab.kubelet import Hardware
from autoscaler.policy import resume
from tests.manifests import plugin, script

GPU, STICK = "nvidia.com/gpu", "example.com/stick"
ONLY_W1 = {"nodeSelector": {keys.HOSTNAME: "w1"}}


async def start_with(lab, devices, **spec):
    hardware = Hardware(devices=devices, suspends=True)
    machine = await lab.add("w1", "running", hardware=hardware, **spec)
    await lab.start()

    def remembers(slot):
        return all(slot.inventory.allocatable[name] == "1" for name in devices)

    await lab.sees(Slot, "w1", remembers, "the devices")
    return machine


async def suspend(lab):
    await lab.release("w1")
    await lab.asleep("w1")


async def outcome_of_a_pod_that_needs(lab, *resources):
    await lab.apply(manifests.workload("job", dict.fromkeys(resources, "1")))
    await lab.wake("w1")
    pod = await lab.sees(Pod, "job", lambda pod: pod.status.phase != "Pending")
    return pod.status.reason or pod.status.phase


async def test_a_pod_gets_its_devices_after_a_resume_with_a_restart_of_the_operator(lab):
    stays = {"tolerations": [{"operator": "Exists"}], **ONLY_W1}
    await lab.apply(plugin("gpus", "gpu"), plugin("sticks", "stick", "/k0s/kubelet/", **stays))
    machine = await start_with(lab, {GPU: 1, STICK: 1})
    boot_id = machine.kubelet.boot_id
    await suspend(lab)
    await lab.operator.close()
    await lab.operator.start()

    # The new pod is Ready well before it has registered, and the old count hides that.
    machine.hardware.plugin_seconds, machine.hardware.stale_seconds = 7, 5
    lab.history.clear()
    assert await outcome_of_a_pod_that_needs(lab, GPU, STICK) == "Running"
    counts = [node.status.allocatable[GPU] for node in lab.history if node.name == "w1"]
    assert (counts[0], "0" in counts, counts[-1]) == ("1", True, "1")
    assert (machine.boots, machine.kubelet.boot_id) == (1, boot_id)
    assert await lab.events("w1", "ReadinessGateTimeout") == []


async def test_a_sleeper_with_no_record_of_its_boot_or_its_plugins_is_as_safe(lab):
    await lab.apply(plugin("gpus"))
    machine = await start_with(lab, {GPU: 1})
    await suspend(lab)
    await lab.operator.close()
    await lab.patch(Node, "w1", {"metadata": {"annotations": {keys.PARKED_BOOT_ID: None}}})
    forgotten = {"status": {"inventory": {"devicePlugins": None}}}
    await lab.client.patch((await lab.get(Slot, "w1")).path("status"), forgotten)
    await lab.operator.start()

    machine.hardware.plugin_seconds = 4
    assert await outcome_of_a_pod_that_needs(lab, GPU) == "Running"
    assert await lab.events("w1", "ReadinessGateTimeout") == []


async def test_a_dra_driver_that_stays_away_is_named_until_the_gate_times_out(lab):
    await lab.apply(plugin("driver", path="/var/lib/kubelet/plugins_registry", **ONLY_W1))
    drivers = [Driver("gpu.example.com", [{"name": "gpu-0"}])]
    await lab.add("w1", "running", hardware=Hardware(drivers=drivers, suspends=True))
    await lab.start()
    await lab.sees(Slot, "w1", lambda slot: slot.inventory.device_pools)
    await suspend(lab)
    await lab.kubectl("delete", "daemonset", "driver")
    await lab.wake("w1")
    assert f"{lab.namespace}/driver" in await lab.says("w1", "DevicesMissing")
    await lab.tune(readinessGateTimeout="1s")
    assert "/driver" in (await lab.event("w1", "ReadinessGateTimeout"))["message"]
    await lab.sees(Slot, "w1", lambda slot: slot.inventory.device_plugins == ())


async def test_a_resource_that_has_no_plugin_is_not_waited_for(lab):
    await start_with(lab, {})
    counted = {"capacity": {STICK: "1"}, "allocatable": {STICK: "1"}}
    await lab.client.patch(Node.resource.path(name="w1", sub="status"), {"status": counted})
    await lab.sees(Slot, "w1", lambda slot: STICK in slot.inventory.allocatable)
    await suspend(lab)
    assert await outcome_of_a_pod_that_needs(lab, STICK) == "Running"
    await lab.in_service("w1")
    assert (await lab.live_claim("w1")).state.plugins_ready_at is None


async def test_a_refused_shutdown_is_no_resume(lab):
    await lab.apply(plugin("gpus"))
    await start_with(lab, {GPU: 1}, shutdownPodSpec=script("exit 1"))
    await lab.tune(shutdownTimeout="1s")
    await lab.release("w1")
    claim = await lab.sees(Claim, "w1-2", lambda claim: claim.phase == "ready")
    assert (claim.call, claim.state.plugins_ready_at) == ("ShutdownRefused", None)


async def test_the_gate_opens_once_a_dra_driver_is_back(lab):
    await lab.apply(plugin("driver", path="/var/lib/kubelet/plugins_registry", **ONLY_W1))
    drivers = [Driver("gpu.example.com", [{"name": "gpu-0"}])]
    await lab.add("w1", "running", hardware=Hardware(drivers=drivers, suspends=True))
    await lab.start()
    await lab.sees(Slot, "w1", lambda slot: slot.inventory.device_pools)
    await suspend(lab)
    await lab.wake("w1")
    state = (await lab.sees(Claim, "wake-w1", lambda claim: claim.phase == "ready")).state
    assert state.ready_at >= state.plugins_ready_at + resume.NEXT_REPORT
    assert (await lab.events("w1", "ReadinessGateTimeout"), lab.machines["w1"].boots) == ([], 1)
