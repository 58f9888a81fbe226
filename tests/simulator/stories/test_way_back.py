"""Nothing sleeps that cannot be woken, and nothing that the cluster or a sleeper depends on."""

import pytest

from autoscaler.api import keys
from tests.simulator.stories.steps import (
    HOUR,
    MINUTE,
    OWN_PODS,
    busy,
    condition,
    ending,
    idle,
    patch_node,
    refuse,
    restart_operator,
)

BASELINE = 'violates PodSecurity "baseline:latest": host namespaces (hostNetwork=true)'


def stays_undrained(world, machine):
    """Release the busy machine, check that it carries on, and return the reason that it gives."""
    world.release("w1")
    assert ending(world).state.reason == "ShutdownRefused"
    world.in_service("w1")
    assert (machine.workloads, machine.commands) == ({"web"}, [])
    return condition(world, "Held").message


def test_a_machine_whose_startup_pod_is_forbidden_stays_on_until_that_is_mended(world):
    machine = busy(world, "wol ssh")
    allow = refuse(world.api.pods, "create", 403, BASELINE, lambda p: p["spec"].get("hostNetwork"))
    message = stays_undrained(world, machine)
    assert "violates PodSecurity" in message
    assert "pod-security.kubernetes.io/enforce" in message
    allow()
    world.put_to_sleep("w1")


def test_a_machine_whose_startup_pod_has_no_account_stays_on(world):
    machine = busy(world, OWN_PODS, startupPodSpec={"serviceAccount": "waker"})
    assert "create that ServiceAccount" in stays_undrained(world, machine)


@pytest.mark.parametrize("host", ["nowhere", "w1"])
def test_a_machine_whose_startup_pod_no_other_node_takes_stays_on(world, host):
    machine = busy(world, OWN_PODS, startupPodSpec={"nodeSelector": {keys.HOSTNAME: host}})
    assert "no other node" in stays_undrained(world, machine)


def test_the_autoscaler_does_not_put_a_machine_to_sleep_that_could_not_be_woken(world):
    machine = idle(world, "wol ssh")
    refuse(world.api.pods, "create", 403, BASELINE, lambda pod: pod["spec"].get("hostNetwork"))
    world.autoscaler.start()
    world.run(2 * HOUR)
    world.run_pod("web")
    assert machine.commands == []


def test_the_only_host_of_a_sleepers_startup_pod_stays_on(world):
    world.add("w2", OWN_PODS, on=True, startupPodSpec={"nodeSelector": {keys.HOSTNAME: "w1"}})
    machine = busy(world)
    world.put_to_sleep("w2")
    assert "needed to wake slot w2" in stays_undrained(world, machine)
    world.wake("w2")
    world.in_service("w2")


def test_two_machines_that_wake_each_other_never_both_sleep(world):
    machines = [
        world.add(name, OWN_PODS, on=True, startupPodSpec={"nodeSelector": {keys.HOSTNAME: other}})
        for name, other in (("w1", "w2"), ("w2", "w1"))
    ]
    world.start()
    world.release("w1")
    world.release("w2")
    world.run(HOUR)
    assert any(machine.is_on for machine in machines)


def control_plane_member(world):
    """Return a machine of the control plane whose Node has just been deleted."""
    machine = idle(world)
    patch_node(world, metadata={"labels": {keys.CONTROL_PLANE: ""}})
    world.says("w1", "ControlPlane")
    world.api.nodes.delete(("", "w1"))
    return machine


def test_a_guard_remembers_a_control_plane_machine_whose_node_was_deleted(world):
    machine = control_plane_member(world)
    world.run(MINUTE)
    restart_operator(world)
    machine.kubelet.restart()
    world.autoscaler.start()
    world.run(HOUR)
    assert keys.CONTROL_PLANE not in world.node("w1").labels
    assert (machine.commands, condition(world, "Held").reason) == ([], "ControlPlane")
    world.release("w1")
    assert ending(world).state.reason == "ShutdownRefused"


def test_a_control_plane_machine_with_no_node_is_not_even_stopped_by_force(world):
    machine = control_plane_member(world)
    world.run(HOUR)
    world.order("TerminateNode", "w1", force=True)
    world.run(HOUR)
    assert (machine.is_on, machine.commands) == (True, [])
