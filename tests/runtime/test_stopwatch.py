"""A wait runs from its first sight, and no step of the wall clock changes its length."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from autoscaler.runtime import stopwatch
from tests.builders import NOW, after


@pytest.fixture
def host(monkeypatch):
    """A host that has been up for `seconds`, and whose wall clock is `step` seconds ahead."""
    host = SimpleNamespace(seconds=0, step=0)
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(monotonic=lambda: 500 + host.seconds))
    host.clock = lambda: after(host.seconds + host.step)
    host.watch = stopwatch.Stopwatch(host.clock)
    return host


def test_a_wait_runs_from_its_first_sight_until_something_else_happens(host):
    assert host.watch.since("w1", "silence", "first") == NOW
    host.seconds = 30
    assert host.watch.since("w1", "silence", "first") == NOW
    assert host.watch.since("w1", "silence", "second") == after(30)
    assert host.watch.since("w1", "silence", "first") == after(30)


@pytest.mark.parametrize("step", [2, 600, -7200])
def test_a_step_of_the_clock_does_not_change_how_long_a_wait_has_run(host, step):
    host.watch.since("w1", "silence", None)
    host.seconds, host.step = 30, step
    assert host.clock() - host.watch.since("w1", "silence", None) == timedelta(seconds=30)


def test_jitter_between_the_two_clocks_does_not_move_a_quoted_time(host):
    host.watch.since("w1", "silence", None)
    host.seconds, host.step = 30, 0.4
    assert host.watch.since("w1", "silence", None) == NOW


@pytest.mark.parametrize(("wait", "expected"), [("boot", [30, 0, 0]), (None, [30, 30, 0])])
def test_forgetting_drops_only_what_it_names(host, wait, expected):
    waits = [("w1", "boot"), ("w1", "drain"), ("w2", "boot")]
    for owner, name in waits:
        host.watch.since(owner, name, None)
    host.seconds = 30
    host.watch.forget("w1", wait)
    host.watch.forget("unknown", wait)
    assert [host.watch.since(*pair, None) for pair in waits] == list(map(after, expected))
