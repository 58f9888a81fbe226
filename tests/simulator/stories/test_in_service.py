"""The in service stage: silence ends a claim, and never gets a machine switched off."""

import pytest

from tests.simulator.stories.steps import (
    BARE_PLUG,
    HOUR,
    METERED_PLUG,
    MINUTE,
    OWN_PODS,
    busy,
    condition,
    ending,
    falls_silent,
    from_now,
    idle,
    is_cordoned,
    is_fenced,
    patch_claim,
    power,
    start_by_hand,
    status,
)


def test_a_short_silence_changes_nothing(world):
    machine = busy(world)
    name = world.claim("w1").name
    machine.set_online(False)
    assert "counts as lost at" in world.says("w1", "KubeletSilent")
    world.run(3 * MINUTE)
    machine.set_online(True)
    world.in_service("w1")
    assert (world.claim("w1").name, machine.workloads, machine.commands) == (name, {"web"}, [])


@pytest.mark.parametrize("wiring", ["ipmi cut", "wol ssh", METERED_PLUG, BARE_PLUG, OWN_PODS])
def test_a_long_silence_makes_the_machine_lost_and_leaves_it_running(world, wiring):
    machine = busy(world, wiring, volume=True)
    machine.set_online(False)
    falls_silent(world)
    began, claim = world.loop.now, ending(world)
    assert 5 * MINUTE <= world.loop.now - began < 5 * MINUTE + 5
    assert claim.state.reason == "MachineGone"
    assert "nothing was powered off" in claim.message
    world.run(HOUR)
    assert (status(world).health, is_fenced(world)) == ("lost", False)
    assert power(world)[0] != "off"
    assert (machine.workloads, machine.commands) == ({"web"}, [])
    machine.set_online(True)
    world.in_service("w1")


def test_each_silence_has_the_power_state_read_once(world):
    machine = idle(world)
    for silences in (1, 2):
        machine.set_online(False)
        world.run(4 * MINUTE)
        assert (len(world.judge.looks["w1"]), power(world)) == (silences, ("on", "ipmi"))
        assert "on, but no kubelet" in condition(world).message
        machine.set_online(True)
        world.in_service("w1")


@pytest.mark.parametrize(("wiring", "source"), [("ipmi", "ipmi"), (METERED_PLUG, "meter")])
def test_a_machine_that_reads_off_is_lost_at_once(world, wiring, source):
    machine = idle(world, wiring)
    machine.cut()
    falls_silent(world)
    assert ending(world, seconds=MINUTE).state.reason == "MachineGone"
    world.asleep("w1")
    assert (status(world).health, power(world)) == ("lost", ("off", source))
    assert not is_fenced(world)


def test_a_machine_that_is_lost_under_a_hold_is_woken_again(world):
    machine = idle(world)
    patch_claim(world, spec={"holdUntil": from_now(world, 2 * HOUR)})
    machine.cut()
    ending(world)
    world.in_service("w1")
    assert (world.claim("w1").call, machine.commands) == ("Hold", ["on"])


@pytest.mark.parametrize("wiring", ["ipmi", BARE_PLUG, METERED_PLUG])
def test_the_pods_and_volumes_of_a_machine_whose_plug_or_bmc_reads_off_are_freed(world, wiring):
    machine = busy(world, wiring, volume=True)
    machine.set_relay(False) if machine.wiring.has_relay else machine.cut()
    assert world.until(lambda: world.pod("web") is None) < 3 * MINUTE
    world.run(MINUTE)
    assert (is_fenced(world), world.node("w1").status.volumes_attached) == (True, ())
    assert world.events("w1", "OutOfService")

    world.wake("w1")
    world.until(lambda: machine.commands)
    assert not is_fenced(world)
    world.in_service("w1")


def test_a_forced_cut_frees_the_pods_of_a_hung_machine(world):
    machine = busy(world, BARE_PLUG, volume=True)
    machine.hang()
    ending(world)
    world.run(10 * MINUTE)
    assert (is_fenced(world), bool(world.pod("web"))) == (False, True)
    machine.set_relay(False)
    world.order("RebootNode", "w1", force=True)
    world.in_service("w1")
    assert (is_fenced(world), world.pod("web")) == (False, None)


def test_the_taint_goes_when_a_person_starts_the_dead_machine(world):
    machine = busy(world, volume=True)
    machine.cut()
    world.until(lambda: is_fenced(world))
    start_by_hand(machine)
    world.in_service("w1")
    assert (is_fenced(world), is_cordoned(world), machine.commands) == (False, False, [])


def test_the_taint_goes_with_the_slot(world):
    machine = busy(world, volume=True)
    machine.cut()
    world.until(lambda: is_fenced(world))
    world.api.slots.delete((world.namespace, "w1"))
    start_by_hand(machine)
    world.run(5 * MINUTE)
    assert not is_fenced(world)
