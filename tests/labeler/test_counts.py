"""Counting one node's devices."""

import pytest

from autoscaler.api import keys, labeler
from autoscaler.labeler.policy.classes import SkipReason
from tests.labeler.builders import (
    DRIVER,
    TYPE,
    Fleet,
    card,
    count_class,
    counts,
    gpu_node,
    node,
    resource_slice,
)

NOTHING = (None, None)
DEVICES = "resourceSlices.map(s, has(s.spec.devices) ? s.spec.devices : []).flatten()"


def counted(expression, given_node=None, slices=()):
    fleet = Fleet([count_class(currentExpression=expression)])
    return counts(fleet.put(given_node or node(), slices=slices))[0]


def source(name, expression, **fields):
    return {"name": name, "currentExpression": expression, **fields}


@pytest.mark.parametrize(
    ("expression", "count"),
    [
        ("int(node.status.allocatable['example.com/nics'])", 8),
        ("int(node.metadata.labels['cards']) + node.metadata.labels['cards']", 6),
        ("size(node.status.allocatable.filter(r, r.startsWith('example.com/')))", 2),
        ("sum(resourceSlices.filter(s, has(s.spec.devices)).map(s, s.spec.devices.size()))", 3),
        (f"{DEVICES}.filter(d, has(d.attributes) && 'type' in d.attributes).size()", 2),
        (f"{DEVICES}.filter(d, has(d.attributes) && has(d.attributes['type'].int)).size()", 0),
        ("cel.bind(n, [1, 1, 2].distinct(), n.size())", 2),
        ("sum([])", 0),
        ("-1", None),
        ("1 / 0", None),
        ("dyn(1.0)", None),
        ("dyn(true)", None),
        ("node.metadata.name", None),
        ("sum([node.metadata.name])", None),
        (r"""sum ([size('sum(\''), sum([size(r'\)'), size('''')''')])]) // (""", 9),
        # Unscreened, each of these would crash the process inside the library.
        ("sum([node.?metadata, node.spec.size()])", None),
        ("sum([dyn([node.?metadata])])", None),
        ("int(node.metadata.labels['absent'])", None),
        ("int(node.metadata.labels['huge'])", None),
        ("int(node.status.allocatable['example.com/many'])", None),
        ("lists.range(200).map(a, lists.range(200).map(b, b)).size()", None),
    ],
)
def test_only_an_integer_of_0_or_more_is_written(expression, count):
    given_node = node(
        labels={"cards": "3", "huge": "9" * 19},
        allocatable={"example.com/nics": "8", "example.com/many": "1k"},
    )
    slices = [resource_slice([card(), card(), {}], of=2), resource_slice([], name="b", of=2)]
    assert counted(expression, given_node, slices) == count


@pytest.mark.parametrize(
    ("test", "seen"),
    [
        ("node.metadata.name == 'w1' && node.metadata.uid == 'first'", True),
        ("node.metadata.resourceVersion == '7'", True),
        ("node.status.capacity.cpu == 6", True),
        (f"'{labeler.DCGM_BOOTSTRAPPED}' in node.metadata.annotations", True),
        ("'other' in node.metadata.annotations", False),
        ("has(node.spec.unschedulable)", False),
        ("has(node.status.conditions) || has(node.status.nodeInfo)", False),
    ],
)
def test_an_expression_sees_only_a_projection_of_the_node(test, seen):
    given_node = node(
        annotations={labeler.DCGM_BOOTSTRAPPED: "true", "other": "1"}, unschedulable=True
    )
    given_node = given_node.but(status=given_node.status.but(capacity={"cpu": "6"}))
    assert counted(f"{test} ? 1 : 0", given_node.with_metadata(resource_version="7")) == seen


def test_a_class_without_sources_counts_no_zero_from_no_slices():
    expression = f"{DEVICES}.filter(d, has(d.attributes)).size()"
    assert counted(expression) is None
    assert counted(expression, slices=[resource_slice([{}], driver="nic.example.com")]) == 0


@pytest.mark.parametrize(
    ("offered", "count"),
    [
        ({"nvidia.com/gpu": "8"}, 2),
        ({"nvidia.com/gpu": "1k"}, 2),
        ({"nvidia.com/gpu.shared": "8"}, 2),
        ({"nvidia.com/gpu": "0", "nvidia.com/mig-1g.5gb": "7"}, 2),
        ({"nvidia.com/gpu": "0"}, None),
        ({"nvidia.com/mlnxnics": "4"}, None),
    ],
)
def test_the_discovered_count_is_believed_only_beside_a_device_plugin(offered, count):
    assert counts(Fleet().put(gpu_node("w1", 2, allocatable=offered))) == (count, count)


def test_the_default_nic_class_counts_what_is_allocatable():
    fleet = Fleet()
    assert counts(fleet.put(node()), "nic") == NOTHING
    assert counts(fleet.put(node(allocatable={"nvidia.com/mlnxnics": "4"})), "nic") == (4, 4)
    assert counts(fleet.change(node(allocatable={"nvidia.com/mlnxnics": "0"})), "nic") == (0, 4)


@pytest.mark.parametrize(
    ("slices", "count"),
    [
        ([resource_slice([card(), card(kind="mig"), card(kind="vfio"), {}])], 1),
        ([resource_slice([])], 0),
        ([resource_slice([card()], of=2), resource_slice([card()], name="b", of=2)], 2),
        ([resource_slice([card()]), resource_slice([card()] * 2, name="b", pool="second")], 3),
        ([resource_slice([card()] * 4), resource_slice([card()], name="b", generation=2)], 1),
        ([resource_slice([card()]), resource_slice([card()], name="b", driver="x.io", of=2)], 1),
        # Its driver is silent, so the next source applies.
        ([resource_slice([card()], driver="x.io")], 7),
        ([], 7),
        # No count at all: the label must not speak for a driver that is there, or may be.
        ([resource_slice([card()], of=2)], None),
        ([resource_slice([card()]), resource_slice([card()], name="b", generation=2, of=2)], None),
        (None, None),
    ],
)
def test_slices_come_before_labels_and_only_the_newest_complete_pools_count(slices, count):
    assert counts(Fleet().put(gpu_node("w1", 7), slices=slices))[0] == count


@pytest.mark.parametrize("expression", ["1 / 0", "-1", "dyn('two')"])
def test_a_driver_source_that_fails_does_not_give_way(expression):
    sources = [source("dra", expression, resourceSliceDriver=DRIVER), source("label", "7")]
    fleet = Fleet([count_class(sources=sources)])
    assert counts(fleet.put(node(), slices=[resource_slice([card()])])) == NOTHING
    assert (fleet.outcome().reason, fleet.outcome().alarming) == (SkipReason.EVALUATION_ERROR, True)


@pytest.mark.parametrize("values", ["[node.metadata.?name, 'a']", "[[node.?spec], 'a'] // a list"])
def test_a_grouping_that_holds_an_optional_fails_and_crashes_nothing(values):
    fleet = Fleet([count_class(sources=[source("s", "2", groupingExpression=values)])])
    assert counts(fleet.put(node())) == (2, 2)
    assert fleet.outcome().ungrouped == "[None, 'a'] is not a list of strings"


def test_other_sources_are_tried_in_order_until_one_gives_0_or_more():
    expressions = ["-1", "int(node.metadata.labels['absent'])", "0", "5"]
    fleet = Fleet([count_class(sources=[source(f"s{n}", e) for n, e in enumerate(expressions)])])
    assert counts(fleet.put(node())) == (0, 0)
    assert fleet.outcome().placement.source == "s2"


def test_with_no_source_the_labels_stay_and_nobody_is_alarmed():
    fleet = Fleet()
    fleet.put(node(), slices=[resource_slice([card()] * 2)])
    assert counts(fleet.change(node())) == (2, 2)
    assert (fleet.outcome().reason, fleet.outcome().alarming) == (SkipReason.MISSING_SOURCE, False)


def test_the_partition_key_has_the_source_the_labels_and_the_sorted_models():
    fleet = Fleet()
    cards = [card("L4"), card("A100"), card(None), card("L4"), card("1g.5gb", kind="mig")]
    fleet.put(node(labels={TYPE: "big"}), slices=[resource_slice(cards)])
    assert fleet.outcome().placement.partition == f"source=dra|{TYPE}=big|group=A100+L4"
    fleet.put(gpu_node("w1", 1))
    key = f"source=gfd|{TYPE}=|{keys.GPU_PRODUCT}=RTX-3090"
    assert fleet.outcome().placement.partition == key
    fleet.restart([count_class(currentExpression="1")])
    assert fleet.outcome().placement.partition == "default"


@pytest.mark.parametrize(
    "settings",
    [
        {"expectedDeviceCounts": {"enabled": False}},
        {"classes": []},
        {"classes": [{"name": "gpu", "enabled": False, "currentExpression": "not CEL"}]},
    ],
)
def test_counting_can_be_switched_off(settings):
    assert counts(Fleet(**settings).put(gpu_node("w1", 2))) == NOTHING
