"""Expected counts: what the machines of a partition learn from each other."""

import pytest

from autoscaler.api import keys, labeler
from tests.labeler.builders import (
    PREFIX,
    TYPE,
    Fleet,
    card,
    count_class,
    counts,
    gpu_node,
    node,
    ours,
    pod,
    resource_slice,
)

ASLEEP = {"ready": "Unknown", "annotations": {keys.PARKED: "true"}}
BY_LABEL = "int(node.metadata.labels['nvidia.com/gpu.count'])"


def cards(count, product="A100"):
    return [resource_slice([card(product)] * count)]


def every(fleet):
    return {name: counts(labelled) for name, labelled in fleet.nodes.items()}


def overriding(*overrides):
    return [count_class(currentExpression=BY_LABEL, expectedCountOverrides=list(overrides))]


def test_an_expected_count_rises_through_its_partition_and_never_falls():
    fleet = Fleet()
    fleet.put(gpu_node("a", 1))
    fleet.put(gpu_node("other-model", 1, "L4"))
    fleet.put(gpu_node("other-type", 1, labels={TYPE: "small"}))
    fleet.put(gpu_node("b", 4))
    apart = {"other-model": (1, 1), "other-type": (1, 1)}
    assert every(fleet) == {"a": (1, 4), "b": (4, 4), **apart}

    del fleet.nodes["b"]
    fleet.restart()
    fleet.put(gpu_node("c", 2))
    assert every(fleet) == {"a": (1, 4), "c": (2, 4), **apart}


def test_a_machine_that_has_left_teaches_no_more():
    fleet = Fleet()
    fleet.put(gpu_node("a", 4))
    del fleet.nodes["a"]
    assert counts(fleet.put(gpu_node("b", 1))) == (1, 1)
    assert list(fleet.partitions.surveys) == ["b"]


@pytest.mark.parametrize("text", ["many", "-3", "", "9" * 30])
def test_a_label_that_is_no_count_teaches_nothing(text):
    labelled = gpu_node("a", 2, labels={f"{PREFIX}gpu.count.expected": text})
    assert counts(Fleet().put(labelled)) == (2, 2)


def test_nodes_learn_only_within_one_source_and_one_set_of_models():
    fleet = Fleet()
    for name, slices in {"a": cards(4), "b": cards(3), "c": cards(1, "L4")}.items():
        fleet.put(node(name), slices=slices)
    fleet.put(gpu_node("d", 2, "A100"))
    assert every(fleet) == {"a": (4, 4), "b": (3, 4), "c": (1, 1), "d": (2, 2)}


def test_a_node_that_changes_its_source_keeps_its_expected_count():
    fleet = Fleet()
    fleet.put(gpu_node("a", 4))
    assert counts(fleet.change(node("a"), slices=cards(3))) == (3, 4)


@pytest.mark.parametrize("grouping", ["[]", "['']", "[string(1 / 0)]", "dyn([1])", "dyn('x')"])
def test_a_node_without_a_group_learns_only_from_itself(grouping):
    source = {"name": "s", "currentExpression": BY_LABEL, "groupingExpression": grouping}
    fleet = Fleet([count_class(sources=[source])])
    fleet.put(gpu_node("a", 4))
    fleet.put(gpu_node("b", 2))
    fleet.change(gpu_node("b", 1))
    assert every(fleet) == {"a": (4, 4), "b": (1, 2)}
    assert fleet.outcome("b").ungrouped


def test_the_first_override_that_matches_wins_even_below_the_current_count():
    both = {"matchLabels": {TYPE: "big", "rack": "1"}, "count": 0}
    fleet = Fleet(overriding(both, {"matchLabels": {TYPE: "big"}, "count": 3}))
    fleet.put(gpu_node("a", 2, labels={TYPE: "big", "rack": "1"}))
    fleet.put(gpu_node("b", 2, labels={TYPE: "big"}))
    fleet.put(node("no-cards", labels={TYPE: "big"}))
    assert every(fleet) == {"a": (2, 0), "b": (2, 3), "no-cards": (None, None)}


def test_a_passing_override_lowers_a_partition_for_good_sleepers_included():
    fleet = Fleet(overriding())
    fleet.put(gpu_node("sleeper", 1), slot={})
    fleet.put(gpu_node("a", 2))
    fleet.change(gpu_node("a", 1))
    fleet.change(node("sleeper", **ASLEEP))
    assert set(every(fleet).values()) == {(1, 2)}
    fleet.restart(overriding({"count": 1}))
    fleet.restart(overriding())
    assert set(every(fleet).values()) == {(1, 1)}


@pytest.mark.parametrize("node_object", ["Keep", "Delete"])
def test_a_sleeper_teaches_its_partition_after_its_slices_and_a_restart(node_object):
    fleet = Fleet()
    fleet.put(node("sleeper"), slices=cards(4), slot={})
    assert counts(fleet.change(node("sleeper", **ASLEEP))) == (4, 4)
    if node_object == "Delete":
        del fleet.nodes["sleeper"]
    fleet.restart()
    assert counts(fleet.put(node("new"), slices=cards(3))) == (3, 4)
    assert counts(fleet.put(node("unlike"), slices=cards(1, "L4"))) == (1, 1)


def test_a_drained_machines_zero_is_not_a_count():
    fleet = Fleet()
    fleet.put(node(allocatable={"nvidia.com/mlnxnics": "4"}), slot={})
    drained = node(allocatable={"nvidia.com/mlnxnics": "0"}, **ASLEEP)
    assert counts(fleet.change(drained), "nic") == (4, 4)
    assert counts(Fleet().put(drained, slot={}), "nic") == (None, None)


def test_a_machine_that_slept_before_the_labeler_came_is_counted_as_it_stands():
    fleet = Fleet()
    assert counts(fleet.put(gpu_node("sleeper", 4, **ASLEEP), slot={})) == (4, 4)
    assert counts(fleet.put(gpu_node("new", 3))) == (3, 4)


def test_a_sleeper_that_another_labeler_counted_teaches_too():
    fleet = Fleet()
    earlier = {f"{PREFIX}gpu.count.current": "3", f"{PREFIX}gpu.count.expected": "4"}
    fleet.put(node("dra", labels=earlier, **ASLEEP), slices=cards(3), slot={})
    drained = {"nvidia.com/gpu": "0"}
    fleet.put(gpu_node("gfd", 3, labels=earlier, allocatable=drained, **ASLEEP), slot={})
    assert counts(fleet.put(node("a"), slices=cards(1))) == (1, 4)
    assert counts(fleet.put(gpu_node("b", 1))) == (1, 4)


def test_a_machines_new_node_gets_its_labels_back():
    fleet = Fleet()
    before = fleet.put(node(), [pod({"app": "nvidia-driver-daemonset"})], cards(4), slot={})
    booting = fleet.put(node(uid="second", annotations={keys.PARKED: "true"}))
    assert ours(booting) == ours(before)
    assert labeler.DRIVER_INSTALLED in booting.labels
    assert counts(fleet.put(node(uid="second", labels=booting.labels), slices=cards(3))) == (3, 4)


def test_a_label_that_a_slot_is_about_to_write_already_places_its_node():
    fleet = Fleet([count_class(currentExpression=BY_LABEL, groupingLabels=["rack"])])
    fleet.put(gpu_node("no-rack", 1))
    fleet.put(gpu_node("racked", 4), slot={"nodeLabels": {"rack": "1"}})
    assert every(fleet) == {"no-rack": (1, 1), "racked": (4, 4)}
