"""What a slot declares, on its Node and in its group's template."""

import json

import pytest

from autoscaler.api import keys
from autoscaler.api.core import Node
from autoscaler.api.group import Group
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests
from autoscaler.lab.kubelet import Hardware
from tests.harness import DATA

RACK = "pool.homecluster.dev/rack"


def has(**labels):
    return lambda node: all(node.labels.get(key) == value for key, value in labels.items())


async def test_the_documented_commands_show_a_write_and_its_record(lab):
    await lab.site.add_running("storage-01")
    (slot,) = lab.pointed_here(DATA / "storage-01.yaml")
    slot["spec"]["nodeLabels"] = {RACK: "r1", "old": "1"}
    await lab.apply(slot)
    await lab.start("storage-nodes")

    slot["spec"]["nodeLabels"] = {keys.ZONE: "fsn1", RACK: "r2"}
    await lab.apply(slot)
    event = await lab.event("storage-01", "NodeLabelsApplied", count=2)
    message = f"node storage-01: labels: +{keys.ZONE} ~{RACK} -old"
    assert (event["type"], event["message"]) == ("Normal", message)
    assert message in await lab.kubectl("describe", "node.infra.homecluster.dev", "storage-01")

    record = r"{.metadata.annotations.infra\.homecluster\.dev/applied-node-labels}"
    assert await lab.kubectl("get", "node", "storage-01", "-o", f"jsonpath={record}") == (
        f"{RACK},{keys.ZONE}"
    )
    columns = r"NAME:.metadata.name,ZONE:.spec.nodeLabels.topology\.kubernetes\.io/zone"
    table = await lab.kubectl(
        *("get", "nodes.infra.homecluster.dev", "-l", "group=storage-nodes"),
        *("-o", f"custom-columns={columns}"),
    )
    assert table.split() == ["NAME", "ZONE", "storage-01", "fsn1"]


async def test_drift_is_put_back_and_undeclared_keys_are_never_touched(lab):
    taint = {"key": "pool", "value": "a", "effect": "PreferNoSchedule"}
    declared = {"nodeLabels": {"rack": "a"}, "nodeAnnotations": {"sn": "1"}, "nodeTaints": [taint]}
    await lab.add("w1", "running", **declared)
    await lab.start()
    await lab.kubectl("label", "node", "w1", "theirs=1")
    await lab.kubectl("annotate", "node", "w1", "theirs=1")
    await lab.kubectl("taint", "node", "w1", "theirs=1:PreferNoSchedule")

    edits = {
        "labels: ~rack": ("label", "--overwrite", "rack=b"),
        "labels: +rack": ("label", "rack-"),
        "annotations: ~sn": ("annotate", "--overwrite", "sn=2"),
        "annotations: +sn": ("annotate", "sn-"),
        "taints: ~pool:PreferNoSchedule": ("taint", "--overwrite", "pool=b:PreferNoSchedule"),
        "taints: +pool:PreferNoSchedule": ("taint", "pool-"),
    }
    for count, (repair, (verb, *arguments)) in enumerate(edits.items(), 2):
        await lab.kubectl(verb, "node", "w1", *arguments)
        assert (await lab.event("w1", "NodeLabelsApplied", count))[
            "message"
        ] == f"node w1: {repair}"
    node = await lab.node("w1")
    assert (node.labels["rack"], node.annotations["sn"], node.taint("pool").value) == (
        "a",
        "1",
        "a",
    )

    await lab.apply(manifests.slot(lab.machines["w1"], "pool"))
    assert (await lab.event("w1", "NodeLabelsApplied", 8))["message"] == (
        "node w1: labels: -rack; annotations: -sn; taints: -pool:PreferNoSchedule"
    )
    node = await lab.node("w1")
    assert (node.labels["theirs"], node.annotations["theirs"]) == ("1", "1")
    assert (node.labels[keys.HOSTNAME], [t.key for t in node.spec.taints]) == ("w1", ["theirs"])
    assert not [key for key in node.annotations if "applied-" in key]
    assert len(await lab.events("w1", "NodeLabelsApplied")) == 8


async def test_a_reboot_and_a_re_registration_get_the_declaration_back(lab):
    hardware = Hardware(labels={keys.ZONE: "stamped"})
    machine = await lab.add("w1", "running", hardware=hardware, nodeLabels={keys.ZONE: "fsn1"})
    await lab.start()

    machine.command("reset")
    await lab.event("w1", "NodeLabelsApplied", count=2)
    first = await lab.sees(Node, "w1", has(**{keys.ZONE: "fsn1"}))

    machine.cut_power()
    await lab.delete(Node, "w1")
    machine.switch_on()
    again = await lab.sees(
        Node, "w1", lambda node: has(**{keys.ZONE: "fsn1"})(node) and not node.spec.unschedulable
    )
    assert again.metadata.uid != first.metadata.uid
    assert (again.labels[keys.NODE_SLOT], (await lab.live_claim("w1")).name) == ("w1", "w1-1")


async def test_a_refused_write_keeps_the_node_cordoned_until_the_deadline_and_is_retried(lab):
    await lab.add("w1", nodeLabels={"banned": "a"})
    await lab.forbid(
        "nodes",
        {"expression": "!('banned' in object.metadata.labels)", "message": "no"},
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "x", "labels": {"banned": "a"}}},
    )
    await lab.start()
    await lab.wake("w1")
    assert "+banned" in await lab.says("w1", "DeclaredNodeLabelsUnwritten")
    assert (await lab.sees(Node, "w1", lambda node: node.ready)).spec.unschedulable

    await lab.tune(readinessGateTimeout="1s")
    await lab.event("w1", "ReadinessGateTimeout")
    node = await lab.node("w1")
    assert (node.spec.unschedulable, "banned" in node.labels) == (False, False)
    (event,) = await lab.events("w1", "DeclaredNodeLabelsUnwritten")
    assert (event["type"], "denied request: no" in event["message"]) == ("Warning", True)
    assert (await lab.get(Slot, "w1")).has_condition("DeclaredKeysUnwritten")

    await lab.kubectl("delete", "validatingadmissionpolicybinding", lab.namespace)
    await lab.sees(Node, "w1", has(banned="a"))
    await lab.sees(Slot, "w1", lambda slot: not slot.has_condition("DeclaredKeysUnwritten"))


async def test_reserved_keys_that_got_past_admission_are_skipped_and_told_once(lab):
    role = "node-role.kubernetes.io/worker"
    await lab.add(
        "w1",
        "running",
        nodeLabels={role: "", "rack": "a"},
        nodeAnnotations={keys.SCALE_DOWN_DISABLED: "true"},
        nodeTaints=[{"key": keys.TO_BE_DELETED, "effect": "NoSchedule"}],
    )
    await lab.start()
    event = await lab.event("w1", "SkippedReservedNodeLabelKey")
    assert (event["type"], "kubeadm" in event["message"]) == ("Warning", True)
    node = await lab.node("w1")
    assert node.annotations[keys.SKIPPED_KEYS] == f"{keys.SCALE_DOWN_DISABLED},{role}"
    assert (role in node.labels, keys.SCALE_DOWN_DISABLED in node.annotations) == (False, False)
    assert node.spec.taints == ()
    template = await lab.template()
    assert (role in template.metadata.labels, list(template.spec.taints)) == (False, [])

    await lab.patch(Slot, "w1", {"spec": {"nodeLabels": {"rack": "b"}}})
    await lab.event("w1", "NodeLabelsApplied", count=2)
    await lab.patch(Slot, "w1", {"spec": {"nodeAnnotations": None}})
    second = await lab.event("w1", "SkippedReservedNodeLabelKey", count=2)
    assert keys.SCALE_DOWN_DISABLED not in second["message"]
    assert len(await lab.events("w1", "SkippedProtectedTaintKey")) == 1

    await lab.patch(Slot, "w1", {"spec": {"nodeLabels": {role: None}}})
    await lab.sees(Node, "w1", lambda latest: keys.SKIPPED_KEYS not in latest.annotations)


async def test_a_record_edited_by_hand_cannot_make_us_remove_a_reserved_key(lab):
    await lab.add("w1", "running", nodeLabels={"rack": "a"})
    await lab.start()
    forged = {
        keys.SCALE_DOWN_DISABLED: "true",
        keys.APPLIED_LABELS: f"{keys.HOSTNAME},{keys.NODE_GROUP},rack",
        keys.APPLIED_ANNOTATIONS: f"{keys.SCALE_DOWN_DISABLED},{keys.OWNER}",
    }
    await lab.patch(Node, "w1", {"metadata": {"annotations": forged}})
    node = await lab.sees(Node, "w1", lambda n: n.annotations[keys.APPLIED_LABELS] == "rack")
    assert (node.labels[keys.HOSTNAME], node.annotations[keys.SCALE_DOWN_DISABLED]) == (
        "w1",
        "true",
    )
    assert len(await lab.events("w1", "NodeLabelsApplied")) == 1


async def test_taints_and_capacity_shape_the_template_and_a_wrong_capacity_is_told(lab):
    own = [{"key": key, "effect": "NoSchedule"} for key in ("learned", "removed")]
    await lab.add(
        "w1",
        "running",
        hardware=Hardware(taints=own),
        nodeTaints=[{"key": "declared", "value": "1", "effect": "NoSchedule"}],
        taintsToRemove=[{"key": "removed", "effect": "NoSchedule"}],
        nodeCapacity={"cpu": "3900m", "memory": "16Gi"},
    )
    await lab.start()
    template = await lab.template()
    assert [taint.key for taint in template.spec.taints] == ["declared", "learned"]
    assert {t.key for t in (await lab.node("w1")).spec.taints} == {"declared", "learned", "removed"}
    assert template.status.allocatable["cpu"].string == "3900m"
    event = await lab.event("w1", "NodeCapacityMismatch")
    assert event["message"] == "spec.nodeCapacity: memory is declared as 16Gi and the node has 8Gi"


@pytest.mark.parametrize("field", ["labels", "annotations"])
async def test_the_five_rows_of_the_consensus_table(lab, field):
    rows = {
        "alike": (["fsn1", "fsn1"], "fsn1"),
        "different": (["fsn1", "hel1"], None),
        "one-silent": (["fsn1", None], None),
        "single": (["fsn1"], "fsn1"),
        "all-silent": ([None, None], None),
    }
    for group, (zones, _) in rows.items():
        await lab.apply(manifests.group(group))
        for number, zone in enumerate(zones):
            declared = {f"node{field.title()}": {keys.ZONE: zone} if zone else {}}
            await lab.add(f"{group}-{number}", "new", group, **declared)
    await lab.start()
    for group, (_, expected) in rows.items():
        assert getattr((await lab.template(group)).metadata, field).get(keys.ZONE) == expected
        disputed = group in ("different", "one-silent")
        await lab.sees(
            Group,
            group,
            lambda g, disputed=disputed: (
                g.status and bool(g.status.condition("SlotsDisagree")) == disputed
            ),
        )


async def test_a_disagreement_is_logged_when_it_appears_or_changes_and_is_on_the_group(lab):
    for number, zone in ((1, "fsn1"), (2, "hel1")):
        await lab.add(f"storage-0{number}", group="storage-nodes", nodeLabels={keys.ZONE: zone})
    await lab.start("storage-nodes")

    async def logged_after(zone):
        await lab.patch(Slot, "storage-02", {"spec": {"nodeLabels": {keys.ZONE: zone}}})
        await lab.sees(Node, "storage-02", has(**{keys.ZONE: zone}))
        for _ in range(3):
            await lab.template("storage-nodes")
        lines = lab.operator.process.output().splitlines()
        return [line for line in lines if "the slots of a group disagree" in line]

    (line,) = await logged_after("hel1")
    disagreement = f'labels [{keys.ZONE}: "fsn1" on storage-01; "hel1" on storage-02]'
    assert " INFO grpc-server NodeGroupTemplateNodeInfo: the slots of a group disagree" in line
    assert json.loads(line[line.index("{") :]) == {
        "nodeGroup": "storage-nodes",
        "disagreements": disagreement,
    }
    group = await lab.sees(Group, "storage-nodes", lambda g: g.status.condition("SlotsDisagree"))
    assert disagreement in group.status.condition("SlotsDisagree").message

    assert [len(await logged_after(zone)) for zone in ("nbg1", "fsn1", "nbg1")] == [2, 2, 3]
