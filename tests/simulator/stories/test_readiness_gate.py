"""The readiness gate stage: a node that is back takes no pods until it is fit for them."""

import pytest

from tests.simulator.kubernetes import facts
from tests.simulator.stories.steps import (
    MINUTE,
    ending,
    is_cordoned,
    patch_node,
    sleeper,
    status,
)

CNI = "example.com/cni-not-ready"


@pytest.fixture
def gated(world):
    """A machine that has booted, and waits at the gate for a taint to go."""
    world.add_group("pool", nodeReadinessTaints=[CNI])
    machine = sleeper(world, "ipmi announce")
    taints = facts.taints_of(world.api.nodes.get("w1"))
    patch_node(world, spec={"taints": [*taints, {"key": CNI, "effect": "PreferNoSchedule"}]})
    world.wake("w1")
    assert CNI in world.says("w1", "ReadinessTaintsPresent")
    world.run(5)
    return machine


def test_a_pod_waits_until_every_check_passes(world, gated):
    world.add_pod("web", on="w1")
    world.run(2 * MINUTE)
    assert (gated.workloads, is_cordoned(world), world.phase("w1")) == (set(), True, "booting")
    taints = facts.taints_of(world.api.nodes.get("w1"))
    patch_node(world, spec={"taints": [taint for taint in taints if taint["key"] != CNI]})
    assert world.until(lambda: gated.workloads) < 10
    assert world.events("w1", "ReadinessGateTimeout") == []


def test_the_gate_opens_with_a_warning_when_its_time_is_up(world, gated):
    assert 3 * MINUTE < world.until(lambda: world.phase("w1") == "ready") <= 4 * MINUTE
    world.run(5)
    ((_, warning),) = world.events("w1", "ReadinessGateTimeout")
    assert CNI in warning
    assert (is_cordoned(world), gated.commands) == (False, ["on"])


def test_a_shutdown_by_hand_at_the_gate_is_sleep(world, gated):
    gated.shut_down()
    assert ending(world).state.reason == "ShutDownByHand"
    world.asleep("w1")
    assert (status(world).health, gated.commands) == ("offline", ["on"])


def test_a_machine_that_falls_silent_at_the_gate_is_never_switched_off(world, gated):
    gated.set_online(False)
    assert ending(world).state.reason == "MachineGone"
    world.run(30 * MINUTE)
    assert (gated.is_on, gated.commands, is_cordoned(world)) == (True, ["on"], True)


def test_a_claim_that_is_deleted_at_the_gate_puts_the_machine_to_sleep(world, gated):
    world.release("w1")
    assert ending(world).state.reason == "PoweredOff"
    assert (gated.is_on, gated.commands) == (False, ["on", "off"])


def test_a_termination_at_the_gate_switches_the_machine_off(world, gated):
    world.order("TerminateNode", "w1")
    world.says("w1", "Terminated")
    assert (gated.is_on, gated.commands) == (False, ["on", "off"])
