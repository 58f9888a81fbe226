"""Whether a slot is free, whether it may be woken, and the message all follow from one cause."""

import pytest

from autoscaler.api import keys
from autoscaler.api.core import Job
from autoscaler.api.lock import Lock
from autoscaler.console import explain
from autoscaler.policy.node_group import NodeGroup
from autoscaler.policy.wake_blockers import why_not_free
from tests import builders
from tests.builders import NOW, claim, node, slot, view

LOCK = Lock.model_validate({"metadata": {"name": "w1"}, "spec": {"holderIdentity": "GPUReset/a"}})
SET_ASIDE = {"setAside": {"until": NOW, "generation": 1}}


def job(direction, **metadata):
    labels = {keys.JOB_TYPE: direction}
    return Job.model_validate({"metadata": {"name": "power", "labels": labels, **metadata}})


@pytest.mark.parametrize(
    ("blocked", "may_wake", "words"),
    [
        (view(slot().with_metadata(deletion_timestamp=NOW)), False, "it is being deleted"),
        (view(duplicate=True), False, "an older slot"),
        (view(slot(maintenance=True), claim()), False, "it is in maintenance"),
        (view(node=node("Unknown", unschedulable=True)), False, "cordoned its node"),
        (view(slot(status=SET_ASIDE)), False, "until 2026-01-01T12:00:00Z"),
        (view(None, claim()), True, "it is on"),
        (view(node=node()), True, "it is on"),
        (view(lock=LOCK), True, "GPUReset/a is at work"),
        (view(None, claim(deleting=True), node=node()), True, "going down"),
        (view(jobs=(job("shutdown"),)), True, "going down"),
        (view(jobs=(job("startup", deletionTimestamp=NOW),)), True, "still being deleted"),
        (view(slot(status={"phase": "booting"})), True, "does not say yet that it is off"),
    ],
)
def test_each_cause_takes_the_slot_and_names_itself(blocked, may_wake, words):
    assert (blocked.free, blocked.may_wake) == (False, may_wake)
    assert words in why_not_free(blocked)


def test_a_slot_without_a_group_is_free_only_for_a_guard():
    assert (view().free, why_not_free(view())) == (True, None)
    alone = view(group=None)
    assert (alone.free, alone.may_wake) == (True, True)
    assert why_not_free(alone) == "there is no Group pool"
    assert not view(group=None, lock=LOCK).free


def test_why_promises_a_person_no_wake_that_wake_would_refuse():
    ready = {"type": "Ready", "status": "True", "reason": "Asleep", "message": "parked"}
    status = {"conditions": [{**ready, "lastTransitionTime": NOW}]}
    asleep = view(slot(status=status, maintenance=True))
    answer = explain.slot(asleep, NodeGroup("pool", builders.group(), (asleep,)), ())
    assert answer.reasons == ("nothing can wake it: it is in maintenance",)
