"""The booting stage: the kubelet reports, the startup fails, time runs out, or the claim goes."""

import pytest

from tests.simulator.stories.steps import (
    BARE_PLUG,
    HOUR,
    METERED_PLUG,
    MINUTE,
    OWN_PODS,
    condition,
    ending,
    gets,
    patch_claim,
    pod_is_waiting,
    power,
    restart_operator,
    sleeper,
    status,
    stranger,
)
from tests.simulator.world import Stall


def test_the_slot_names_its_wait_until_the_kubelet_reports(world):
    machine = sleeper(world)
    machine.boot_seconds = 3 * MINUTE
    world.wake("w1")
    assert "waiting for the kubelet of w1 until" in world.says("w1", "WaitingForKubelet")
    assert (power(world), status(world).power.watts) == (("on", "ipmi"), 45)
    world.in_service("w1")
    assert (power(world), machine.commands) == (("on", "kubelet"), ["on"])


def test_a_lost_packet_is_sent_again(world):
    machine = sleeper(world, "wol ssh")
    machine.packets_to_lose = 2
    world.wake("w1")
    assert 90 < world.in_service("w1") < 4 * MINUTE


def test_a_button_is_pressed_once_however_long_the_boot_takes(world):
    machine = sleeper(world, "button")
    machine.boot_seconds = 10 * MINUTE
    world.wake("w1")
    gets(world, "press")
    restart_operator(world)
    world.in_service("w1")
    assert machine.commands == ["press"]


def test_a_startup_pod_that_fails_sets_the_slot_aside(world):
    machine = sleeper(world, OWN_PODS)
    machine.reachable = False
    claim = ending(world, world.wake("w1"))
    assert (claim.phase, claim.state.reason) == ("failed", "StartupFailed")
    world.asleep("w1")
    assert "exited 1" in condition(world, "SetAside").message
    assert 290 < world.until(lambda: world.is_free("w1")) <= 300
    assert machine.commands == []


def test_a_request_moves_to_another_slot_when_a_startup_fails(world):
    broken, spare = (world.add(name, OWN_PODS) for name in ("w1", "w2"))
    broken.reachable = False
    world.start(autoscaler=True)
    world.run_pod("web")
    assert spare.workloads == {"web"}
    assert world.claim("w1").state.replaced_by == world.claim("w2").name


@pytest.mark.parametrize(
    ("opening", "wiring", "last_command"),
    [
        (stranger, "ipmi", "off"),
        (stranger, "button state", "press"),
        (stranger, f"{OWN_PODS} ipmi", "off"),
        (stranger, BARE_PLUG, "relay-off"),
        (stranger, METERED_PLUG, "relay-off"),
        (sleeper, OWN_PODS, "off"),
        (sleeper, "button", "press"),
    ],
)
def test_a_machine_that_was_known_off_is_switched_off_after_its_deadline(
    world, opening, wiring, last_command
):
    machine = opening(world, wiring)
    machine.sticks_in_firmware = True
    name, began = world.wake("w1"), world.loop.now
    assert ending(world, name).state.reason == "BootTimeout"
    assert 15 * MINUTE <= world.loop.now - began < 16 * MINUTE
    world.asleep("w1")
    assert (len(machine.commands), machine.commands[-1]) == (2, last_command)
    assert status(world).failed_boots == 1


@pytest.mark.parametrize("wiring", [OWN_PODS, "button", "wol ssh", "plug ssh cut"])
def test_a_machine_that_was_not_known_off_is_left_on_after_its_deadline(world, wiring):
    machine = stranger(world, wiring)
    machine.sticks_in_firmware = True
    claim = ending(world, world.wake("w1"))
    assert claim.state.reason == "BootTimeout"
    assert "left alone" in claim.message
    world.run(10 * MINUTE)
    assert machine.is_on
    assert (world.jobs("w1", "shutdown"), power(world)[0]) == ([], "unknown")


def test_having_been_put_to_sleep_permits_a_shutdown_but_no_cut(world):
    machine = sleeper(world, "hypervisor cut")
    machine.sticks_in_firmware = True
    world.wake("w1")
    world.run(HOUR)
    assert machine.commands == ["on", "off"]


def test_a_machine_that_was_read_off_is_cut_if_it_is_stuck_before_ssh(world):
    machine = sleeper(world, "ipmi ssh cut")
    machine.sticks_in_firmware = True
    ending(world, world.wake("w1"))
    world.asleep("w1")
    assert machine.commands == ["on", "cut"]
    assert world.events("w1", "CuttingPower")


def test_a_claim_that_is_deleted_before_its_pod_starts_sends_nothing(world):
    machine = sleeper(world, "button")
    world.stalls["w1"].append(Stall(2 * MINUTE))
    world.wake("w1")
    pod_is_waiting(world, "startup")
    world.release("w1")
    assert ending(world).state.reason == "Cancelled"
    world.run(20 * MINUTE)
    assert (machine.commands, power(world)[0]) == ([], "off")


def test_a_claim_that_is_deleted_in_mid_boot_switches_its_machine_off_again(world):
    machine = sleeper(world)
    machine.boot_seconds = 3 * MINUTE
    world.wake("w1")
    world.says("w1", "WaitingForKubelet")
    world.run(10)
    world.release("w1")
    assert ending(world).state.reason == "PoweredOff"
    world.asleep("w1")
    assert (machine.commands, status(world).set_aside) == (["on", "off"], None)


def test_a_claim_that_is_deleted_in_mid_boot_leaves_an_unknown_machine_alone(world):
    machine = stranger(world, OWN_PODS)
    machine.boot_seconds = 3 * MINUTE
    world.wake("w1")
    world.says("w1", "WaitingForKubelet")
    world.release("w1")
    assert "left alone" in ending(world).message
    world.in_service("w1")
    assert (machine.commands, world.claim("w1").call) == (["on"], "Adopt")


def test_a_forced_stop_in_mid_boot_cuts_the_power(world):
    machine = sleeper(world, "ipmi cut")
    machine.sticks_in_firmware = True
    world.wake("w1")
    world.says("w1", "WaitingForKubelet")
    # The janitor itself would wait for the end of the boot.
    patch_claim(world, spec={"stop": {"action": "Terminate", "by": "someone", "force": True}})
    assert ending(world, seconds=2 * MINUTE).state.reason == "PoweredOff"
    assert (machine.is_on, machine.commands) == (False, ["on", "cut"])


def test_a_person_is_asked_to_start_a_manual_machine(world):
    machine = stranger(world, "manual")
    world.wake("w1")
    assert "please switch on the machine w1" in world.says("w1", "WaitingForButton")
    world.in_service("w1")
    assert (machine.commands, world.jobs("w1")) == ([], [])
