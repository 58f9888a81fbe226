"""A power pod that has not started is withdrawn when its reason goes, and no Job waits for ever."""

import pytest

from tests.simulator.machine import State, System
from tests.simulator.stories.steps import (
    BARE_PLUG,
    HOUR,
    METERED_PLUG,
    MINUTE,
    add_guard,
    condition,
    ending,
    idle,
    pod_is_waiting,
    refuse,
    sleeper,
    start_by_hand,
    status,
)
from tests.simulator.table import key_of
from tests.simulator.world import Stall


def stalled(world, type_, seconds=6 * MINUTE, visible=True):
    """Wake or release the machine, and wait until the image of its power pod has stalled."""
    world.stalls["w1"].append(Stall(seconds, visible, type_))
    (world.wake if type_ == "startup" else world.release)("w1")
    pod_is_waiting(world, type_)


@pytest.mark.parametrize("visible", [True, False])
@pytest.mark.parametrize("wiring", ["button", "toggle-startup own-shutdown ipmi"])
def test_a_stalled_startup_does_not_toggle_a_machine_that_a_person_started(world, wiring, visible):
    machine = sleeper(world, wiring)
    stalled(world, "startup", visible=visible)
    start_by_hand(machine)
    world.run_pod("web", on="w1")
    world.run(HOUR)
    assert (machine.workloads, machine.commands) == ({"web"}, [])


def test_a_stalled_startup_is_named_and_still_starts_the_machine(world):
    machine = sleeper(world, "button")
    stalled(world, "startup")
    assert "ErrImagePull" in condition(world).message
    world.in_service("w1")
    assert machine.commands == ["press"]


def test_a_startup_that_stalls_past_the_deadline_never_runs(world):
    machine = sleeper(world, "button")
    stalled(world, "startup", 16 * MINUTE)
    assert "ErrImagePull" in ending(world).message
    world.run(HOUR)
    assert machine.commands == []


def test_no_pod_is_let_in_while_a_withdrawn_toggle_could_still_run(world):
    machine = sleeper(world, "button")
    stalled(world, "startup", HOUR)
    (job,) = world.jobs("w1", "startup")
    allow = refuse(world.api.jobs, "delete", 500, "etcd is slow")
    start_by_hand(machine)
    world.add_pod("web", on="w1")
    world.run(8 * MINUTE)
    assert machine.workloads == set()
    assert job.name in world.claim("w1").message
    allow()
    world.until(lambda: machine.workloads)


@pytest.mark.parametrize("wiring", ["button", "button announce", "own-startup toggle-shutdown"])
def test_a_stalled_shutdown_does_not_toggle_on_a_machine_that_went_off(world, wiring):
    machine = idle(world, wiring)
    stalled(world, "shutdown")
    machine.shut_down()
    world.run(HOUR)
    assert (machine.state, machine.commands, world.phase("w1")) == (State.OFF, [], "off")


@pytest.mark.parametrize("wiring", ["ipmi", "button", "ipmi announce"])
def test_a_stalled_shutdown_does_not_reach_another_system(world, wiring):
    machine = idle(world, wiring)
    stalled(world, "shutdown")
    machine.shut_down(then=System.OTHER)
    world.run(HOUR)
    assert (machine.state, machine.commands) == (State.RUNNING, [])


def test_a_stalled_shutdown_is_not_carried_over_to_the_next_boot(world):
    machine = idle(world)
    machine.boot_seconds = 5
    stalled(world, "shutdown")
    (job,) = world.jobs("w1", "shutdown")
    machine.shut_down(then=System.CLUSTER)
    world.run(MINUTE)
    assert job.name not in [job.name for job in world.jobs("w1")]
    assert not any(job.name in text and "gets the command" in text for *_, text in world.trace)


@pytest.mark.parametrize("wiring", [BARE_PLUG, METERED_PLUG, "plug state own-shutdown cut"])
def test_a_stalled_cut_does_not_reach_a_machine_that_has_booted_again(world, wiring):
    machine = idle(world, wiring)
    world.stalls["w1"] += [Stall(0, type="shutdown"), Stall(6 * MINUTE, type="shutdown")]
    world.release("w1")
    pod_is_waiting(world, "shutdown")
    start_by_hand(machine)
    assert ending(world).state.reason == "BootedAgain"
    world.run_pod("web", on="w1")
    world.run(HOUR)
    assert (machine.workloads, machine.commands) == ({"web"}, ["off"])


def test_a_stalled_shutdown_is_withdrawn_for_a_guard(world):
    machine = idle(world)
    stalled(world, "shutdown")
    add_guard(world)
    assert "guard rookCeph" in ending(world).message
    world.run(HOUR)
    assert (machine.commands, world.is_in_service("w1")) == ([], True)


def test_a_stalled_shutdown_is_withdrawn_with_its_slot(world):
    machine = idle(world)
    stalled(world, "shutdown")
    world.api.slots.delete((world.namespace, "w1"))
    world.run(HOUR)
    assert (machine.commands, world.node("w1").spec.unschedulable) == ([], False)


def test_a_shutdown_job_that_nobody_ends_is_given_up(world):
    machine = idle(world)

    def suspend(old, new):
        if old is None:
            world.loop.call_soon(world.api.jobs.patch, key_of(new), {"spec": {"suspend": True}})

    world.api.jobs.listeners.append(suspend)
    world.release("w1")
    assert ending(world, seconds=2 * HOUR).state.reason == "ShutdownRefused"
    world.in_service("w1")
    assert (machine.commands, world.jobs("w1")) == ([], [])


def test_a_startup_job_that_nobody_ends_does_not_block_the_next_wake(world):
    machine = sleeper(world)

    def suspend(old, new):
        if old is None:
            world.loop.call_soon(world.api.jobs.patch, key_of(new), {"spec": {"suspend": True}})

    world.api.jobs.listeners.append(suspend)
    assert ending(world, world.wake("w1")).phase == "failed"
    world.api.jobs.listeners.remove(suspend)
    world.wake("w1")
    world.in_service("w1")
    assert machine.commands == ["on"]


def test_a_shutdown_pod_whose_host_has_died_does_not_block_its_slot_for_ever(world):
    host = world.add("w2", on=True)
    machine = idle(world, power={"nodeSelector": {"kubernetes.io/hostname": "w2"}})
    stalled(world, "shutdown")
    host.hang()
    assert ending(world, seconds=2 * HOUR).state.reason == "ShutdownRefused"
    world.in_service("w1")
    assert (machine.commands, status(world).health) == ([], "healthy")
