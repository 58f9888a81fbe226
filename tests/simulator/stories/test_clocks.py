"""No decision depends on clocks that agree, or on a clock that is steady."""

import pytest

from tests.simulator.stories.steps import (
    BARE_PLUG,
    BUDGET,
    HOUR,
    MINUTE,
    OWN_PODS,
    busy,
    condition,
    ending,
    falls_silent,
    gets,
    idle,
    patch_node,
    refuse,
    sleeper,
    status_has,
)

STEPS = pytest.mark.parametrize("step", [2 * HOUR, -2 * HOUR])


def step_clock(world, seconds):
    """Step the operator's clock, and give it a reason to reconcile by the new time."""
    world.replicas[0].clock.offset += seconds
    patch_node(world, metadata={"labels": {"stepped": str(abs(seconds))}})
    world.api.slots.patch((world.namespace, "w1"), {"metadata": {"annotations": {"step": "1"}}})


@pytest.mark.parametrize("ahead", [45, -45, HOUR])
def test_the_cordon_of_an_autoscaler_with_a_wrong_clock_is_not_taken_for_a_persons(world, ahead):
    machine = idle(world)
    world.autoscaler.clock.offset = ahead
    world.autoscaler.start()
    world.asleep("w1")
    assert condition(world, "Cordoned") is None
    world.run_pod("web")
    assert machine.commands == ["off", "on"]


@pytest.mark.parametrize("ahead", [10 * MINUTE, -2 * HOUR])
def test_a_silence_is_a_loss_after_five_minutes_whatever_our_clock_says(world, ahead):
    world.replicas[0].clock.offset = ahead
    machine = busy(world, OWN_PODS)
    machine.set_online(False)
    falls_silent(world)
    world.run(5 * MINUTE - 5)
    assert world.claim("w1").live
    assert ending(world, seconds=10).state.reason == "MachineGone"


@pytest.mark.parametrize("ahead", [10 * MINUTE, -2 * HOUR])
def test_a_release_settles_for_a_minute_whatever_our_clock_says(world, ahead):
    world.replicas[0].clock.offset = ahead
    idle(world, "wol ssh")
    world.release("w1")
    falls_silent(world)
    assert MINUTE <= world.asleep("w1") < MINUTE + 5


@STEPS
def test_a_wrong_clock_in_the_control_plane_changes_no_cycle(world, step):
    world.api.clock.offset = step
    machine = idle(world, BARE_PLUG)
    world.release("w1")
    assert 6 * MINUTE < world.asleep("w1") < 8 * MINUTE
    world.run_pod("web", on="w1")
    assert machine.commands == ["off", "relay-off", "relay-on"]


@STEPS
def test_a_step_does_not_move_the_moment_of_a_loss(world, step):
    busy(world, OWN_PODS).set_online(False)
    falls_silent(world)
    world.run(MINUTE)
    step_clock(world, step)
    assert 4 * MINUTE - 2 < world.until(lambda: world.phase("w1") == "off") < 4 * MINUTE + 5


@STEPS
@pytest.mark.parametrize("by_autoscaler", [False, True])
def test_a_step_does_not_move_a_boots_deadline(world, step, by_autoscaler):
    sleeper(world).sticks_in_firmware = True
    if by_autoscaler:
        world.autoscaler.start()
        world.add_pod("web")
    else:
        world.wake("w1")
    gets(world, "on")
    world.run(MINUTE)
    step_clock(world, step)
    assert 13 * MINUTE < gets(world, "off") < 15 * MINUTE


@STEPS
def test_a_step_does_not_move_a_cut(world, step):
    idle(world, BARE_PLUG).stop_seconds = 5 * MINUTE
    world.release("w1")
    falls_silent(world)
    world.run(90)
    step_clock(world, step)
    assert 210 <= gets(world, "relay-off") < 230


@STEPS
def test_a_step_does_not_move_the_end_of_a_drain(world, step):
    busy(world)
    refuse(world.api.pods, "evict", 429, BUDGET)
    world.release("w1")
    world.run(MINUTE)
    step_clock(world, step)
    assert 9 * MINUTE - 2 < world.in_service("w1") < 9 * MINUTE + 10


@STEPS
def test_a_step_does_not_have_a_button_pressed_twice(world, step):
    machine = idle(world, "button")
    world.release("w1")
    gets(world, "press")
    world.run(5)
    step_clock(world, step)
    assert world.asleep("w1") < 3 * MINUTE
    assert machine.commands == ["press"]


def test_a_step_back_does_not_prolong_a_back_off(world):
    sleeper(world, OWN_PODS).reachable = False
    ending(world, world.wake("w1"))
    world.run(MINUTE)
    step_clock(world, -2 * HOUR)
    assert status_has(world, "setAside", False) <= 5 * MINUTE + 1
