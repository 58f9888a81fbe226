import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscaler.api.slot import Pricing, SlotStatus
from autoscaler.policy.savings import saved
from autoscaler.policy.slot_status import slot_status
from autoscaler.state.cluster import Cluster
from autoscaler.state.metrics import SlotCollector
from tests import builders
from tests.builders import after

HOUR = 3600
ON, OFF = builders.node(), builders.node("Unknown")


def priced(slot, rate, watts=None):
    return slot.but(spec=slot.spec.but(pricing=Pricing(hourly_rate=rate, pod_rate=0, watts=watts)))


def seen(slot, seconds, node, *claims):
    """The slot after a pass, as the API server would hand it back."""
    status = slot_status(builders.view(slot, *claims, node=node), after(seconds))
    stored = json.dumps(status.dump(), allow_nan=False)
    return slot.but(status=SlotStatus.model_validate_json(stored))


@pytest.fixture
def sleeper():
    return seen(priced(builders.slot(), 0.5, watts=200), 0, OFF)


def test_the_running_sleep_counts_without_a_write(sleeper):
    assert saved(sleeper, after(10 * HOUR)) == (10, 2, 5)
    assert seen(sleeper, 10 * HOUR, OFF) == sleeper


def test_sleeps_add_up_and_the_time_between_them_does_not(sleeper):
    awake = seen(sleeper, 2 * HOUR, ON)
    assert saved(awake, after(9 * HOUR)) == (2, 0.4, 1)
    assert seen(awake, 9 * HOUR, ON).status.savings == awake.status.savings
    assert saved(seen(awake, 10 * HOUR, OFF), after(12 * HOUR)) == (4, 0.8, 2)


def test_a_sleep_ends_when_the_machine_is_asked_for(sleeper):
    booting = seen(sleeper, HOUR, OFF, builders.claim(phase="booting"))
    assert saved(booting, after(2 * HOUR)).hours == 1


def test_a_change_of_price_leaves_the_past_alone(sleeper):
    cheaper = priced(sleeper, 0.25)
    assert saved(cheaper, after(2 * HOUR)) == (2, 0.4, 1)
    assert saved(seen(cheaper, 2 * HOUR, OFF), after(6 * HOUR)) == (6, 0.4, 2)


@pytest.mark.parametrize("reason", ["MachineGone", "BootTimeout"])
def test_a_machine_that_is_lost_or_set_aside_saves_nothing(reason):
    slot = seen(
        seen(builders.slot(), 0, OFF, builders.claim(phase="failed", reason=reason)), 10, OFF
    )
    assert (slot.status.phase, saved(slot, after(HOUR))) == ("off", (0, 0, 0))


@pytest.mark.parametrize("status", [None, {"lastTransitionTime": after(-HOUR)}])
def test_a_slot_stored_without_savings_starts_when_it_is_first_seen(status):
    slot = builders.slot(status=status)
    assert saved(slot, after(HOUR)) == (0, 0, 0)
    assert saved(seen(slot, HOUR, OFF), after(3 * HOUR)) == (2, 0, 2)


def test_a_clock_that_is_behind_counts_no_time_backwards_or_twice(sleeper):
    assert saved(sleeper, after(-HOUR)) == (0, 0, 0)
    assert saved(seen(priced(sleeper, 1), -HOUR, OFF), after(HOUR)) == (1, 0, 1)


def test_an_absurd_rate_still_gives_a_status_that_can_be_written():
    slot = seen(priced(builders.slot(), 1e308, watts=1e308), 0, OFF)
    assert seen(slot, 10 * HOUR, ON).status.savings.hours == 10


@given(st.lists(st.tuples(st.floats(0, HOUR), st.booleans(), st.sampled_from([0, 0.04, 3]))))
def test_no_pass_changes_the_totals_of_its_own_moment(steps):
    slot, now = builders.slot(), 0
    for wait, on, rate in steps:
        earlier = saved(slot, after(now))
        now += wait
        before = saved(slot, after(now))
        slot = seen(priced(slot, rate, watts=rate * 100), now, ON if on else OFF)
        assert saved(slot, after(now)) == before
        assert all(old <= new for old, new in zip(earlier, before, strict=True))


def test_the_exported_counter_does_not_fall_when_a_lagging_cache_catches_up(sleeper):
    now = after(2 * HOUR)
    cluster = Cluster(client=None, namespace="ns", guards=(), leading=bool, clock=lambda: now)
    collector = SlotCollector(cluster)

    def hours(slot, version):
        cluster.slots.remember(slot.with_metadata(resource_version=str(version)).dump())
        (family,) = (f for f in collector.collect() if f.name.endswith("saved_hours"))
        return family.samples[0].value

    woken = seen(sleeper, HOUR, ON)
    assert (hours(sleeper, 1), hours(woken, 2)) == (2, 2)
    now = after(5 * HOUR)
    assert hours(seen(woken, 3 * HOUR, OFF), 3) == 3
