import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscaler.api import keys
from autoscaler.policy import inventory, node_marks
from autoscaler.policy.template import build_template
from tests import builders
from tests.builders import NOW, taint

GPU = "nvidia.com/gpu"


def template(*specs):
    slots = [
        builders.slot(f"w{n}", {"inventory": spec.pop("inventory", None)}, **spec)
        for n, spec in enumerate(map(dict, specs), 1)
    ]
    return build_template("pool", [builders.view(slot) for slot in slots])


def seen(labels=None, taints=(), **allocatable):
    return {"inventory": {"labels": labels or {}, "taints": taints, "allocatable": allocatable}}


def test_the_smallest_of_each_resource_and_no_device_that_one_lacks():
    big, small = seen(cpu="8", memory="8Gi", **{GPU: "1"}), seen(cpu="3500m", memory="9G")
    assert template(big, small).capacity == {"cpu": "3500m", "memory": "8Gi", "pods": "110"}


def test_a_slot_of_unknown_size_does_not_shrink_it():
    known = seen(cpu="8", memory="8Gi", **{GPU: "1"})
    assert template(known, {}).capacity == template(known).capacity
    assert template({}).unknown_resources == ["cpu", "memory"]


def test_declared_capacity_overrides_what_was_learned_per_resource():
    built = template({**seen(cpu="8", memory="8Gi"), "nodeCapacity": {"cpu": 2}})
    assert built.capacity == {"cpu": "2", "memory": "8Gi", "pods": "110"}


def test_every_taint_that_any_slot_has_but_for_those_to_remove():
    built = template(
        {"nodeTaints": [taint("declared"), taint(keys.TO_BE_DELETED)]},
        {**seen(taints=[taint("learned"), taint("boot")]), "taintsToRemove": [{"key": "boot"}]},
    )
    assert [taint.key for taint in built.taints] == ["declared", "learned"]


def test_a_remembered_label_counts_only_if_all_have_it_and_none_declares_it():
    both = {"disk": "ssd", "rack": "a"}
    built = template(seen({**both, "only": "1"}), {**seen(both), "nodeLabels": {"rack": "a"}})
    assert {"disk", "rack", "only"} & set(built.labels) == {"disk"}


@pytest.mark.parametrize(
    ("arches", "expected"), [([], "amd64"), (["arm64"], "arm64"), (["arm64", "amd64"], None)]
)
def test_the_architecture_is_that_of_the_machines_that_were_seen(arches, expected):
    built = template({}, *(seen({keys.ARCH: arch}) for arch in arches))
    assert (built.labels.get(keys.ARCH), built.labels[keys.OS]) == (expected, "linux")


def test_a_running_machine_misleads_only_if_it_differs_from_the_template():
    assert not template(seen(memory="8000Mi"), seen(memory="8001Mi")).misleading_members
    assert template(seen(memory="8Gi"), seen(memory="64Gi")).misleading_members
    assert template({"nodeLabels": {"a": "1"}}, {}).misleading_members
    assert template({"nodeTaints": [taint("a")]}, {}).misleading_members


_declared = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["1", "2", ""]))


@given(st.lists(_declared, min_size=1, max_size=4), st.sampled_from(["Labels", "Annotations"]))
def test_a_key_is_in_the_template_exactly_if_every_slot_guarantees_it(declarations, field):
    built = template(*({f"node{field}": declared} for declared in declarations))
    for key in "abc":
        values = {declared.get(key) for declared in declarations}
        agreed = len(values) == 1
        assert getattr(built, field.lower()).get(key) == (values.pop() if agreed else None)
        assert (f"[{key}:" in built.disagreements) == (not agreed)


def test_the_first_inventory_is_taken_as_the_node_stands_without_what_is_passing():
    node = builders.node(
        "Unknown",
        labels={"disk": "ssd", "rack": "a", keys.HOSTNAME: "w1"},
        annotations={keys.APPLIED_LABELS: "rack"},
        taints=[taint("mine"), taint("cni"), taint(keys.UNREACHABLE)],
    )
    parked = node_marks.identify(node_marks.park(node, False, True, NOW), builders.slot())
    learned = inventory.learn(builders.slot(), parked, readiness_taints=["cni"])
    assert (learned.labels, [taint.key for taint in learned.taints]) == ({"disk": "ssd"}, ["mine"])


@pytest.mark.parametrize(
    ("state", "cpu"),
    [
        ({}, "2"),
        ({"ready": "False"}, "4"),
        ({"unschedulable": True}, "4"),
        ({"taints": [taint(keys.TO_BE_DELETED)]}, "4"),
    ],
)
def test_only_a_node_in_service_teaches_and_devices_never_fall(state, cpu):
    slot = builders.slot(status=seen(cpu="4", **{GPU: "2"}))
    learned = inventory.learn(slot, builders.node(allocatable={"cpu": "2", GPU: "0"}, **state), ())
    assert learned.allocatable == {"cpu": cpu, GPU: "2"}


@pytest.mark.parametrize(("declared", "off"), [("4200m", False), ("4201m", True), ("3799m", True)])
def test_a_declared_capacity_may_be_five_percent_off(declared, off):
    assert (
        bool(inventory.mismatches(builders.slot(nodeCapacity={"cpu": declared}), builders.node()))
        is off
    )
