import pytest

from autoscaler.api import keys
from autoscaler.policy import marks
from tests.unit import make
from tests.unit.make import NOW, after, taint

DELETION = taint(keys.TO_BE_DELETED, value=str(int(NOW.timestamp())))


def cordoned(seconds_after_taint, *taints):
    added = taint(keys.UNSCHEDULABLE, timeAdded=after(seconds_after_taint))
    return make.node(unschedulable=True, taints=[added, *taints])


@pytest.mark.parametrize(
    ("node", "seen_before", "foreign"),
    [
        (make.node(), True, False),
        (cordoned(0), False, True),
        (cordoned(0, DELETION), False, False),
        (cordoned(-5, DELETION), False, False),
        (cordoned(-5, DELETION), True, True),
        (cordoned(-600, DELETION), False, True),
        (cordoned(-600, taint(keys.TO_BE_DELETED, value="junk")), False, False),
        (make.node(unschedulable=True, taints=[DELETION]), False, False),
    ],
)
def test_a_cordon_is_the_autoscalers_unless_it_predates_its_taint(node, seen_before, foreign):
    assert marks.cordoned_by_others(node, seen_before) is foreign


@pytest.mark.parametrize(
    "node",
    [
        make.node(labels={"a": "b"}, taints=[taint("mine")]),
        cordoned(0),
        make.node(labels={keys.EXCLUDE_DISRUPTION: "theirs"}),
        make.node(annotations={keys.SCALE_DOWN_DISABLED: "true"}),
    ],
    ids=["plain", "cordoned", "excluded", "held"],
)
def test_parking_and_holding_leave_a_node_as_it_was(node):
    foreign = marks.cordoned_by_others(node, seen_before=False)
    parked = marks.park(marks.hold(node, held=True), foreign, empty=True, now=NOW)
    assert marks.cordoned_by_others(parked, seen_before=False) is foreign
    assert marks.park(parked, foreign, empty=True, now=after(60)) == parked
    assert marks.hold(marks.unpark(marks.rouse(parked, foreign)), held=False) == node
    assert marks.disown(marks.identify(parked, make.slot())) == node


def test_a_node_with_workloads_left_is_parked_but_not_asleep():
    parked = marks.park(make.node("Unknown"), False, empty=False, now=NOW)
    assert (marks.is_parked(parked), marks.is_asleep(parked)) == (True, False)
    assert [found.key for found in parked.spec.taints] == [keys.TO_BE_DELETED]


def test_only_the_boot_that_was_told_to_stop_is_disbelieved():
    told = marks.expect_stop(make.node(), NOW)
    assert marks.expect_stop(told, after(5)) == told
    assert not make.view(node=told).up
    assert make.view(node=make.node(annotations=told.annotations, boot="two")).up
