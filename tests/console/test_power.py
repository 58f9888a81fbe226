"""What the commands say of a machine's power."""

import pytest

from autoscaler.console import explain, status
from autoscaler.console.wake_sleep import sleeping, waking
from autoscaler.policy.node_group import NodeGroup
from tests import builders
from tests.builders import NOW

READ_ON = {"state": "on", "source": "meter", "since": NOW, "watts": 320}


def at_rest(power, reason="Asleep", health="offline", **last):
    ready = {"type": "Ready", "status": "True", "reason": reason, "message": "so it is"}
    last = {"name": "w1-1", "phase": "completed", "message": "it ended", **last}
    fields = {"power": power, "health": health, "conditions": [ready], "lastClaim": last}
    return builders.view(builders.slot(status=fields))


@pytest.mark.parametrize(
    ("reason", "ready", "done"),
    [
        ("InService", "True", True),
        ("InService", "False", False),
        ("InService", "Unknown", False),
        ("KubeletSilent", None, False),
        ("NodeNotReady", None, False),
    ],
)
def test_a_wake_is_done_only_while_the_node_is_ready(reason, ready, done):
    slot = builders.slot(status={"lastClaim": {"name": "w1-1", "phase": "ready"}})
    view = builders.view(slot, builders.claim(reason=reason), node=ready and builders.node(ready))
    progress = waking(view, "w1-1")
    assert (progress.done, progress.failed) == (done, False)


def test_a_missing_node_counts_only_for_a_person_who_may_list_nodes():
    slot = builders.slot(status={"lastClaim": {"name": "w1-1", "phase": "ready"}})
    view = builders.view(slot, builders.claim(reason="InService"))
    assert [waking(view, "w1-1", known).done for known in (False, True)] == [True, False]


@pytest.mark.parametrize(
    ("view", "claim", "start", "done"),
    [
        (at_rest({"state": "off"}), "w1-1", "off:", True),
        (at_rest({"state": "off"}, health="lost"), "w1-1", "off:", True),
        (at_rest({}), None, "presumed off:", True),
        (at_rest(READ_ON), None, "not switched off:", False),
        (at_rest({}, health="lost"), None, "lost, and may still be on:", False),
        (at_rest({}, attempt=1), "w1-1", "not switched off, and may be on:", False),
    ],
)
def test_a_sleep_says_off_only_of_a_machine_that_is(view, claim, start, done):
    progress = sleeping(view, claim)
    assert (progress.text.startswith(start), progress.done, progress.failed) == (
        True,
        done,
        not done,
    )


def test_status_and_why_show_a_machine_that_is_on_without_a_kubelet():
    view = at_rest(READ_ON, "OnWithoutKubelet")
    pool = NodeGroup("pool", builders.group(), (view,))
    report = status.overview([pool], NOW)
    assert report["slots"][0]["power"] == READ_ON | {"since": "2026-01-01T12:00:00Z"}
    assert " on,320W " in status.as_text(report, NOW)
    why = explain.slot(view, pool, [])
    assert why.summary.startswith("slot w1 is on, but has no kubelet")
    assert why.reasons[-1] == (
        "its power is on since 2026-01-01T12:00:00Z: its meter showed that, at 320 W"
    )


def test_why_does_not_call_a_lost_machine_off():
    view = at_rest({"source": "silence"}, "MachineGone", "lost")
    why = explain.slot(view, NodeGroup("pool", builders.group(), (view,)), [])
    assert why.summary.startswith("slot w1 is silent, and may be on or off")
