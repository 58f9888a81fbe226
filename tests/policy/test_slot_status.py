from autoscaler.policy.slot_status import slot_status
from tests import builders
from tests.builders import NOW, after

DAY = 24 * 3600


def passes(slot, *steps):
    """The status after a pass for each (seconds, node, *claims)."""
    for seconds, node, *claims in steps:
        slot = slot.but(status=slot_status(builders.view(slot, *claims, node=node), after(seconds)))
    return slot.status


def test_activations_are_counted_once_and_leave_the_day():
    on, off = builders.node(), builders.node("Unknown")
    steps = [(0, off), (10, on), (20, on), (30, off), (40, on)]
    status = passes(builders.slot(), *steps)
    assert (status.activations_total, status.activations_last_24h) == (2, 2)
    status = passes(builders.slot(), *steps, (DAY + 20, on))
    assert (status.activations_total, status.activations_last_24h) == (2, 1)


def test_a_failed_boot_is_counted_once_and_its_back_off_ends_and_grows():
    first, second = (builders.claim(f"w1-{n}", "failed", reason="StartupFailed") for n in (1, 2))
    status = passes(builders.slot(), (0, None, first), (5, None, first))
    assert (status.failed_boots, status.set_aside.until) == (1, after(300))
    assert passes(builders.slot(), (0, None, first), (300, None)).set_aside is None
    status = passes(builders.slot(), (0, None, first), (300, None), (400, None, second))
    assert status.set_aside.until == after(1000)


def test_ready_is_always_there_and_keeps_its_time_while_nothing_changes():
    (ready,) = passes(builders.slot(), (0, None), (60, None)).conditions
    assert (ready.type, ready.status, ready.observed_generation) == ("Ready", "True", 1)
    assert ready.last_transition_time == NOW
