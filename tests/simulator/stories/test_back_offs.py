"""No machine cycles without a back-off, whether it reboots when shut down or crashes at boot."""

import itertools

import pytest

from autoscaler.api import keys
from tests.simulator.stories.steps import (
    BARE_PLUG,
    HOUR,
    MINUTE,
    condition,
    from_now,
    idle,
    patch_claim,
    patch_node,
    start_by_hand,
    status,
    status_has,
)


def gaps(machine):
    """Return the seconds between the machine's boots."""
    return [b.began_at - a.began_at for a, b in itertools.pairwise(machine.boots)]


@pytest.mark.parametrize(
    ("wiring", "boot_seconds"),
    [
        ("wol ssh", 20),
        ("wol ssh", 4 * MINUTE),
        ("ipmi cut", 40),
        (BARE_PLUG, 40),
    ],
)
def test_a_machine_that_reboots_when_shut_down_is_counted_named_and_held_ever_longer(
    world, wiring, boot_seconds
):
    machine = idle(world, wiring)
    machine.reboots_when_shut_down, machine.boot_seconds = True, boot_seconds
    world.autoscaler.start()
    world.until(lambda: len(machine.boots) == 6, "five cycles", seconds=24 * HOUR)
    world.in_service("w1")
    world.run(5)
    assert (status(world).activations_total, status(world).unasked_boots) == (5, 5)
    assert gaps(machine)[-1] > 80 * MINUTE
    assert "5 times in a row" in condition(world, "Held").message
    assert "does not reboot it" in world.events("w1", "MachineCameBack")[-1][1]
    assert set(machine.commands) == {"off"}


def test_a_sleep_that_lasts_ends_the_count(world):
    machine = idle(world, "wol ssh")
    machine.reboots_when_shut_down = True
    world.release("w1")
    status_has(world, "unaskedBoots")
    machine.reboots_when_shut_down = False
    world.put_to_sleep("w1")
    world.run(HOUR)
    start_by_hand(machine)
    world.in_service("w1")
    assert (status(world).unasked_boots, condition(world, "Held")) == (None, None)


def test_a_person_who_starts_a_machine_just_after_its_shutdown_gets_no_warning(world):
    machine = idle(world)
    world.put_to_sleep("w1")
    start_by_hand(machine)
    world.in_service("w1")
    assert (world.events("w1", "MachineCameBack"), condition(world, "Held")) == ([], None)


def test_each_veto_keeps_the_machine_on_for_longer(world):
    machine = idle(world, "wol ssh")
    machine.shutdowns_to_veto = 100
    world.autoscaler.start()
    world.run(4 * HOUR)
    assert 100 - machine.shutdowns_to_veto == status(world).refused_shutdowns == 5


def crash_after_each_boot(world, machine, seconds):
    """Have the machine crash now, and again this long after each time that it goes into service."""

    def slot_changed(old, new):
        if old["status"]["phase"] != new["status"]["phase"] == "ready":
            world.loop.call_later(seconds, machine.cut)

    world.api.slots.listeners.append(slot_changed)
    machine.cut()


@pytest.mark.parametrize("wiring", ["ipmi", "wol ssh"])
def test_a_guarded_machine_that_crashes_after_each_boot_is_woken_ever_more_rarely(world, wiring):
    machine = idle(world, wiring)
    patch_node(world, metadata={"labels": {keys.CONTROL_PLANE: ""}})
    crash_after_each_boot(world, machine, MINUTE)
    world.until(lambda: len(machine.boots) == 7, "six more boots", seconds=3 * HOUR)
    assert [gap > 20 * MINUTE for gap in gaps(machine)] == [False] * 4 + [True] * 2
    assert gaps(machine)[-1] > 40 * MINUTE


def test_a_held_machine_that_crashes_after_each_boot_is_set_aside_at_its_third_loss(world):
    machine = idle(world)
    patch_claim(world, spec={"holdUntil": from_now(world, 24 * HOUR)})
    crash_after_each_boot(world, machine, MINUTE)
    status_has(world, "setAside")
    world.run(4 * MINUTE)
    assert (len(machine.boots), status(world).losses) == (3, 3)
    assert "went silent" in condition(world, "SetAside").message


def test_a_machine_that_never_boots_is_woken_ever_more_rarely(world):
    machine = idle(world)
    world.put_to_sleep("w1")
    machine.sticks_in_firmware = True
    world.autoscaler.start()
    world.add_pod("web")
    world.run(5 * HOUR)
    assert 4 <= status(world).failed_boots <= 6
    assert gaps(machine)[1:] == sorted(gaps(machine)[1:])
