"""What happens to a machine in a house, and to power pods on a real kubelet."""

import asyncio

from tests.real import images
from tests.real.control_plane import SILENCE_SECONDS
from tests.real.home import NAMESPACE, OURS, condition, ipmi

RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 65532,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


async def test_a_kubelet_that_restarts_changes_nothing(home, rack):
    claim = (await home.slot(rack))["status"]["lastClaim"]["name"]
    old = rack.shell("cat /run/kubelet.pid; kill $(cat /run/kubelet.pid)")
    await asyncio.sleep(SILENCE_SECONDS + 5)
    assert rack.shell("cat /run/kubelet.pid") != old

    await home.run_pod("afterwards", "workers")
    await home.says(rack, "InService")
    assert (await home.slot(rack))["status"]["lastClaim"]["name"] == claim
    assert rack.commands == []


async def test_after_a_power_cut_the_machine_is_lost_and_a_pod_wakes_it_again(home, rack):
    await home.configure(rack, ipmi(rack), lostAfter="3s")
    rack.cut_power()
    await home.says(rack, "MachineGone")
    assert (await home.slot(rack))["status"]["health"] == "lost"
    assert rack.commands == []

    await home.run_pod("after-the-cut", "workers")
    assert rack.commands == ["ipmi on"]


async def test_a_deleted_node_object_registers_anew_and_gets_its_label(home, rack):
    await home.configure(rack, ipmi(rack), nodeObject="Delete")
    old = await home.node(rack)
    await home.sleep(rack)
    assert await home.node(rack) is None

    await home.run_pod("on-a-new-node", "workers")
    assert (await home.node(rack))["metadata"]["uid"] != old["metadata"]["uid"]
    assert rack.commands == ["ipmi soft", "ipmi on"]


async def release(home, machine):
    await home.shell(f"kubectl homelab sleep {machine.name}")


async def test_a_shutdown_whose_image_cannot_be_pulled_is_no_veto(home, rack):
    pod = {"image": "registry.example.com/absent:1", "securityContext": RESTRICTED}
    # Together these two are the Job's deadline.
    timers = {"drainTimeout": "4s", "shutdownTimeout": "4s"}
    await home.configure(rack, ipmi(rack), {"shutdownPodSpec": pod}, **timers)
    await release(home, rack)

    def refused(slot):
        return "ShutdownRefused" in condition(slot, "Held").get("reason", "")

    slot = await home.wait_for(f"{OURS}/nodes/{rack.name}", refused, "the refusal")
    message = condition(slot, "Held")["message"]
    assert "never started" in message
    assert "(attempt 3)" in message
    assert "ErrImagePull" in message or "ImagePullBackOff" in message
    assert (rack.commands, rack.powered) == ([], True)


async def test_a_missing_volume_and_a_missing_program_are_named(home, rack):
    pod = {
        "image": images.BUSYBOX,
        "command": ["no-such-program"],
        "volumes": [{"name": "key", "secretName": "forgotten", "mountPath": "/key"}],
        "securityContext": RESTRICTED,
    }
    await home.configure(rack, ipmi(rack), {"shutdownPodSpec": pod})
    await release(home, rack)
    message = await home.says(rack, "PowerPodPending", "FailedMount")
    assert 'secret "forgotten" not found' in message

    await home.shell(f"kubectl create secret generic forgotten --namespace {NAMESPACE}")

    def named(slot):
        return "executable file not found" in condition(slot, "Held").get("message", "")

    await home.wait_for(f"{OURS}/nodes/{rack.name}", named, "the runtime's words")
    assert (rack.commands, rack.powered) == ([], True)
