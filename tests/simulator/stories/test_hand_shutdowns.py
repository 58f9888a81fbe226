"""A shutdown that announces itself is sleep. It raises no alert, and a wake undoes it."""

import pytest

from autoscaler.api import keys
from autoscaler.policy.slot_status import off_on_purpose
from tests.simulator.machine import State, System
from tests.simulator.stories.steps import (
    BARE_PLUG,
    HOUR,
    METERED_PLUG,
    MINUTE,
    busy,
    condition,
    ending,
    from_now,
    idle,
    is_cordoned,
    patch_claim,
    patch_node,
    power,
    restart_operator,
    start_by_hand,
    status,
)


def watch_health(world):
    """Return a set that collects every health that the slot shows from now on."""
    seen = set()
    world.api.slots.listeners.append(lambda old, new: seen.add(new["status"]["health"]))
    return seen


def talos_cordons(world, cordoned=True):
    annotations = {keys.TALOS_CORDONED: "true" if cordoned else None}
    patch_node(world, metadata={"annotations": annotations}, spec={"unschedulable": cordoned})


@pytest.mark.parametrize(
    ("wiring", "known"),
    [("wol ssh", ("unknown", "announcement")), ("ipmi", ("off", "ipmi"))],
)
def test_an_announced_shutdown_is_sleep_and_never_a_loss(world, wiring, known):
    machine = busy(world, f"{wiring} announce")
    seen = watch_health(world)
    machine.shut_down()
    assert ending(world, seconds=5).state.reason == "ShutDownByHand"
    world.run(HOUR)
    assert (condition(world).reason, power(world), machine.commands) == ("Asleep", known, [])
    assert not seen & {"lost", "unhealthy"}
    assert off_on_purpose(world.slot("w1"))
    assert world.is_free("w1")


@pytest.mark.parametrize("wiring", ["wol ssh", "ipmi", "button", METERED_PLUG])
def test_a_wake_twelve_seconds_after_the_announcement_wakes_the_machine(world, wiring):
    machine = idle(world, f"{wiring} announce")
    machine.shut_down()
    world.run(12)
    assert not any(claim.live for claim in world.claims("w1"))
    name = world.wake("w1")
    world.in_service("w1", seconds=6 * MINUTE)
    assert (world.claim("w1").name, len(machine.boots)) == (name, 2)


@pytest.mark.parametrize(
    "wiring", ["ipmi", METERED_PLUG, "button state", "toggle-startup ssh ipmi"]
)
def test_a_wake_during_a_slow_shutdown_by_hand_wakes_the_machine_afterwards(world, wiring):
    machine = idle(world, f"{wiring} announce")
    machine.stop_seconds = 4 * MINUTE
    machine.shut_down()
    world.run(12)
    name = world.wake("w1")
    world.in_service("w1")
    assert (world.claim("w1").name, len(machine.boots)) == (name, 2)


def test_a_slow_shutdown_by_hand_does_not_leave_the_slot_saying_that_it_is_on(world):
    machine = idle(world, "ipmi announce")
    machine.stop_seconds = 125
    machine.shut_down()
    world.run(HOUR)
    assert (condition(world).reason, status(world).health) == ("Asleep", "offline")


def test_the_announcement_outlasts_a_restart_of_the_operator(world):
    machine = idle(world, "wol ssh announce")
    machine.shut_down()
    world.run(3)
    restart_operator(world, after=10 * MINUTE)
    world.run(HOUR)
    assert (status(world).health, power(world)) == ("offline", ("unknown", "announcement"))


def test_an_announced_shutdown_does_not_make_the_machine_known_off(world):
    machine = idle(world, "own-startup own-shutdown announce")
    machine.shut_down(then=System.OTHER)
    world.run(10 * MINUTE)
    assert "left alone" in ending(world, world.wake("w1")).message
    world.run(HOUR)
    assert (machine.state, machine.commands) == (State.RUNNING, ["on"])


def test_a_shutdown_that_does_not_announce_itself_is_a_loss(world):
    idle(world, "wol ssh").shut_down()
    assert ending(world).state.reason == "MachineGone"
    world.asleep("w1")
    assert (status(world).health, power(world)) == ("lost", ("unknown", "silence"))
    assert not off_on_purpose(world.slot("w1"))


@pytest.mark.parametrize("boot_seconds", [10, 3 * MINUTE])
@pytest.mark.parametrize("wiring", ["button", "ipmi announce", f"{BARE_PLUG} announce"])
def test_a_reboot_by_hand_comes_back_into_service_untouched(world, wiring, boot_seconds):
    machine = idle(world, wiring)
    machine.boot_seconds = boot_seconds
    machine.shut_down(then=System.CLUSTER)
    world.run(20)
    world.in_service("w1", seconds=boot_seconds + 2 * MINUTE)
    world.run(HOUR)
    assert (machine.commands, len(machine.boots), world.is_in_service("w1")) == ([], 2, True)
    assert world.events("w1", "MachineCameBack") == []


@pytest.mark.parametrize("boot_seconds", [10, 3 * MINUTE])
def test_a_hold_outlasts_a_reboot_by_hand(world, boot_seconds):
    machine = idle(world, "ipmi announce")
    machine.boot_seconds = boot_seconds
    patch_claim(world, spec={"holdUntil": from_now(world, 2 * HOUR)})
    machine.shut_down(then=System.CLUSTER)
    world.run(10 * MINUTE)
    assert world.is_in_service("w1")
    assert condition(world, "Held").reason == "HoldUntil"


def test_a_held_machine_that_is_rebooted_by_hand_is_not_toggled_in_its_firmware(world):
    machine = idle(world, "button announce")
    machine.boot_seconds = 3 * MINUTE
    patch_claim(world, spec={"holdUntil": from_now(world, 2 * HOUR)})
    machine.shut_down(then=System.CLUSTER)
    world.run(10 * MINUTE)
    assert (machine.commands, world.is_in_service("w1")) == ([], True)


def test_a_shutdown_behind_the_cordon_of_talos_is_sleep_and_the_machine_is_woken(world):
    machine = idle(world, "wol ssh")
    seen = watch_health(world)
    talos_cordons(world)
    world.run(20)
    machine.shut_down()
    world.run(HOUR)
    assert (condition(world).reason, condition(world, "Cordoned")) == ("Asleep", None)
    assert not seen & {"lost", "unhealthy"}

    world.add_pod("web", on="w1")
    world.until(lambda: machine.reporting_since)
    world.run(30)
    assert "Talos" in condition(world).message
    talos_cordons(world, False)
    assert world.until(lambda: machine.workloads) < 30


def test_a_long_drain_by_talos_still_ends_as_sleep(world):
    machine = idle(world, "wol ssh")
    talos_cordons(world)
    world.run(10 * MINUTE)
    assert is_cordoned(world)
    machine.shut_down()
    world.run(HOUR)
    assert (condition(world).reason, machine.commands) == ("Asleep", [])


def test_a_cordon_that_talos_lifts_again_leaves_the_machine_in_service(world):
    machine = busy(world, "wol ssh")
    talos_cordons(world)
    world.run(MINUTE)
    talos_cordons(world, False)
    world.in_service("w1", seconds=5 * MINUTE)
    assert (machine.workloads, machine.commands) == ({"web"}, [])


def test_an_old_announcement_does_not_excuse_a_later_crash(world):
    machine = idle(world, "wol ssh announce")
    machine.shut_down()
    world.asleep("w1")
    start_by_hand(machine)
    world.in_service("w1")
    machine.cut()
    assert ending(world).state.reason == "MachineGone"
