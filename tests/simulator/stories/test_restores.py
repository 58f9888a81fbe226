"""After a backup is restored with new uids and no status, what is over stays over."""

import pytest

from tests.simulator.faults.cluster import back_up
from tests.simulator.stories.steps import (
    BUDGET,
    HOUR,
    MINUTE,
    OWN_PODS,
    busy,
    condition,
    ending,
    from_now,
    idle,
    lost,
    patch_claim,
    pod_is_waiting,
    refuse,
    restore,
    sleeper,
    start_by_hand,
)
from tests.simulator.world import Stall

pytestmark = pytest.mark.parametrize("operator_first", [False, True])


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("kind", ["TerminateNode", "RebootNode"])
def test_a_finished_order_does_not_stop_a_busy_machine_again(world, operator_first, kind, force):
    machine = idle(world)
    world.order(kind, "w1", force)
    ending(world)
    world.run(5 * MINUTE)
    if kind == "TerminateNode":
        world.wake("w1")
    world.run_pod("web", on="w1")
    restore(world, operator_first=operator_first)
    world.run(HOUR)
    assert (machine.workloads, machine.commands) == ({"web"}, ["off", "on"])
    assert world.is_in_service("w1")


def test_a_failed_claim_wakes_nothing(world, operator_first):
    machine = sleeper(world, OWN_PODS)
    machine.reachable = False
    ending(world, world.wake("w1"))
    world.run(MINUTE)
    machine.reachable = True
    restore(world, operator_first=operator_first)
    world.run(10 * MINUTE)
    assert (machine.commands, world.claim("w1").state.reason) == ([], "StartupFailed")


def test_a_hold_stands(world, operator_first):
    machine = idle(world)
    patch_claim(world, spec={"holdUntil": from_now(world, 2 * HOUR)})
    world.run(5)
    restore(world, operator_first=operator_first)
    world.autoscaler.start()
    world.run(100 * MINUTE)
    assert (condition(world, "Held").reason, machine.commands) == ("HoldUntil", [])
    world.asleep("w1")


def test_a_hold_stands_though_its_claim_names_the_owner_that_it_had(world, operator_first):
    machine = idle(world)
    patch_claim(world, spec={"holdUntil": from_now(world, 2 * HOUR)})
    world.run(5)
    backup, (claim,) = back_up(world), world.api.claims
    owners = claim["metadata"].get("ownerReferences", [])
    backup[world.api.claims][0]["metadata"]["ownerReferences"] = owners
    restore(world, backup, operator_first)
    world.run(10 * MINUTE)
    assert (condition(world, "Held").reason, machine.commands) == ("HoldUntil", [])


def test_a_termination_stands(world, operator_first):
    machine = idle(world)
    world.order("TerminateNode", "w1")
    world.says("w1", "Terminated")
    world.run(MINUTE)
    restore(world, operator_first=operator_first)
    world.autoscaler.start()
    world.add_pod("web")
    world.run(HOUR)
    assert (bool(condition(world, "Terminated")), machine.commands) == (True, ["off"])


def test_an_old_backup_does_not_wake_a_machine_that_has_gone_to_sleep(world, operator_first):
    machine = idle(world, "button")
    backup = back_up(world)
    world.put_to_sleep("w1")
    restore(world, backup, operator_first)
    world.run(HOUR)
    assert (machine.commands, world.is_free("w1")) == (["press"], True)


def test_an_order_that_was_under_way_in_an_old_backup_is_not_carried_out(world, operator_first):
    machine = busy(world)
    allow = refuse(world.api.pods, "evict", 429, BUDGET)
    world.order("RebootNode", "w1")
    world.says("w1", "Draining")
    backup = back_up(world)
    allow()
    world.in_service("w1")
    world.run_pod("later", on="w1")
    restore(world, backup, operator_first)
    world.run(HOUR)
    assert (machine.workloads, machine.commands) == ({"later"}, ["off", "on"])


def test_a_finished_job_does_not_run_again(world, operator_first):
    machine = sleeper(world, "button")
    world.run_pod("web", on="w1")
    assert world.jobs("w1", "startup")
    restore(world, operator_first=operator_first)
    world.run(HOUR)
    assert (machine.workloads, machine.commands) == ({"web"}, ["press"])


def test_a_job_that_was_unfinished_in_an_old_backup_does_not_run(world, operator_first):
    machine = idle(world)
    world.stalls["w1"].append(Stall(MINUTE))
    world.release("w1")
    pod_is_waiting(world, "shutdown")
    backup = back_up(world)
    world.asleep("w1")
    start_by_hand(machine)
    world.run_pod("web", on="w1")
    restore(world, backup, operator_first)
    world.run(HOUR)
    assert (machine.workloads, machine.commands) == ({"web"}, ["off"])


def test_a_lost_machine_does_not_become_known_off(world, operator_first):
    machine = lost(world, OWN_PODS)
    restore(world, operator_first=operator_first)
    ending(world, world.wake("w1"))
    world.run(HOUR)
    assert (machine.workloads, machine.commands) == ({"web"}, ["on"])
