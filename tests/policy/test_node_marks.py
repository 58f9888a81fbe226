import pytest

from autoscaler.api import keys
from autoscaler.policy import node_marks
from tests import builders
from tests.builders import NOW, after, taint

DELETION = taint(keys.TO_BE_DELETED, value=str(int(NOW.timestamp())))


def cordon(seconds_after_taint=0):
    return taint(keys.UNSCHEDULABLE, timeAdded=after(seconds_after_taint))


def cordoned(*taints, **more):
    return builders.node(unschedulable=True, taints=taints, **more)


@pytest.mark.parametrize(
    ("node", "seen_before", "foreign"),
    [
        (builders.node(), True, False),
        (cordoned(cordon()), False, True),
        (cordoned(DELETION), False, False),
        (cordoned(DELETION, cordon()), False, False),
        (cordoned(DELETION, cordon()), True, True),
        (cordoned(cordon(), DELETION), False, True),
        # The two times come from two hosts, so they tell nothing.
        (cordoned(DELETION, cordon(-600)), False, False),
        (cordoned(cordon(600), DELETION), False, True),
        (cordoned(taint(keys.TO_BE_DELETED, value="junk"), cordon()), False, False),
        (cordoned(cordon(), annotations={keys.TALOS_CORDONED: "true"}), False, False),
    ],
)
def test_a_cordon_is_the_autoscalers_unless_it_precedes_its_taint(node, seen_before, foreign):
    assert node_marks.cordoned_by_others(node, seen_before) is foreign


@pytest.mark.parametrize(
    "node",
    [
        builders.node(labels={"a": "b"}, taints=[taint("mine")]),
        cordoned(cordon()),
        builders.node(labels={keys.EXCLUDE_DISRUPTION: "theirs"}),
        builders.node(annotations={keys.SCALE_DOWN_DISABLED: "true"}),
    ],
    ids=["plain", "cordoned", "excluded", "held"],
)
def test_parking_and_holding_leave_a_node_as_it_was(node):
    foreign = node_marks.cordoned_by_others(node, seen_before=False)
    parked = node_marks.park(
        node_marks.set_scale_down_disabled(node, held=True), foreign, empty=True, now=NOW
    )
    assert node_marks.cordoned_by_others(parked, seen_before=False) is foreign
    assert node_marks.park(parked, foreign, empty=True, now=after(60)) == parked
    assert (
        node_marks.set_scale_down_disabled(
            node_marks.unpark(node_marks.allow_daemonsets(parked, foreign)), held=False
        )
        == node
    )
    assert node_marks.remove_all_marks(node_marks.identify(parked, builders.slot())) == node


def test_a_node_with_workloads_left_is_parked_but_not_asleep():
    parked = node_marks.park(builders.node("Unknown"), False, empty=False, now=NOW)
    assert (node_marks.is_parked(parked), node_marks.is_asleep(parked)) == (True, False)
    assert [taint.key for taint in parked.spec.taints] == [keys.TO_BE_DELETED]


def test_only_the_boot_that_was_told_to_stop_is_disbelieved():
    stopping = node_marks.expect_stop(builders.node(), NOW)
    assert node_marks.expect_stop(stopping, after(5)) == stopping
    assert not builders.view(node=stopping).up
    assert builders.view(node=builders.node(annotations=stopping.annotations, boot="two")).up


def test_only_our_own_out_of_service_taint_is_removed():
    plain = builders.node("Unknown")
    ours = node_marks.set_out_of_service(plain, True)
    assert ours.taint(keys.OUT_OF_SERVICE).effect == "NoExecute"
    assert node_marks.set_out_of_service(ours, False) == plain
    assert node_marks.remove_all_marks(ours) == plain
    theirs = builders.node("Unknown", taints=[taint(keys.OUT_OF_SERVICE, "NoExecute")])
    shared = node_marks.set_out_of_service(theirs, True)
    assert node_marks.set_out_of_service(shared, False) == theirs
