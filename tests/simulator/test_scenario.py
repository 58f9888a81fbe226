"""The scripted scenarios: every wiring can sleep and wake, on default timers."""

import pytest

from tests.simulator.machine import State


@pytest.mark.parametrize(
    ("wiring", "commands"),
    [
        ("ipmi", ["off", "on"]),
        ("redfish cut announce", ["off", "on"]),
        ("wol ssh", ["off", "on"]),
        ("wol ssh suspend", ["suspend", "on"]),
        ("plug state ssh cut", ["off", "relay-off", "relay-on"]),
        ("plug meter own-shutdown cut", ["off", "relay-off", "relay-on"]),
        ("button", ["press", "press"]),
        ("button state", ["press", "press"]),
        ("hypervisor state", ["off", "on"]),
        ("own-startup own-shutdown", ["off", "on"]),
        ("toggle-startup toggle-shutdown ipmi", ["press", "press"]),
        ("manual", []),
    ],
)
def test_a_machine_sleeps_and_is_woken_for_a_pod(world, wiring, commands):
    machine = world.add("w1", wiring, on=True)
    machine.boot_seconds = 10
    world.start(autoscaler=True)
    assert 540 < world.asleep("w1") < 1200
    assert machine.state is (State.SUSPENDED if "suspend" in wiring else State.OFF)
    world.run_pod("web")
    assert (machine.commands, machine.workloads) == (commands, {"web"})
    assert world.claim("w1").spec.requested_by == "cluster-autoscaler"


@pytest.mark.parametrize("world", [{"replicas": 2}], indirect=True)
def test_the_other_replica_takes_over(world):
    world.add("w1")
    world.start()
    leader, other = sorted(world.replicas, key=lambda replica: not replica.leads)
    leader.kill()
    assert 10 < world.until(lambda: other.leads) < 20
    world.wake("w1")
    world.in_service("w1")
