"""Deleting our objects changes no machine's power."""

import pytest

from autoscaler.api import crd, keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import CRDS, NAMESPACES, Job, Node
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests
from tests.manifests import budget

DECLARED = {
    "nodeLabels": {"rack": "a"},
    "nodeAnnotations": {"serial": "1"},
    "nodeTaints": [{"key": "pool", "effect": "PreferNoSchedule"}],
}


def untouched(node):
    marks = [*node.labels, *node.annotations]
    ours = [key for key in marks if keys.DOMAIN in key or key in ("rack", "serial")]
    clean = keys.EXCLUDE_DISRUPTION not in marks and not (ours or node.spec.taints)
    return clean and not node.spec.unschedulable


async def test_a_slot_pruned_dependants_first_leaves_its_machine_on_and_clean(lab):
    machine = await lab.add("w1", "running", **DECLARED)
    await lab.start()
    await lab.delete(Slot, "w1", propagationPolicy="Foreground")
    await lab.gone(Claim, "w1-1")
    await lab.sees(Node, "w1", untouched)
    assert (machine.commands, await lab.all(Job)) == ([], [])
    assert not any(node.spec.unschedulable for node in lab.history)


async def test_a_sleeper_keeps_its_marks_until_its_kubelet_returns(lab):
    machine = await lab.add("w1", **DECLARED)
    await lab.add("w2")
    await lab.start()
    await lab.delete(Slot, "w1")
    await lab.equals(lab.sizes, (0, 0, 1))
    assert (await lab.node("w1")).taint(keys.TO_BE_DELETED)
    machine.switch_on()
    await lab.sees(Node, "w1", untouched)


async def test_a_slot_that_is_replaced_while_we_are_down_is_adopted_anew(lab):
    machine = await lab.add("w1", "running")
    await lab.start()
    await lab.operator.process.stop()
    await lab.delete(Slot, "w1")
    await lab.sees(Claim, "w1-1", lambda claim: claim.deleting)
    await lab.apply(manifests.slot(machine, "pool"))
    await lab.operator.start()
    await lab.in_service("w1")
    assert (machine.commands, await lab.all(Job)) == ([], [])


async def test_deleting_the_namespace_powers_nothing_off(lab):
    machine = await lab.add("w1", "running")
    # Our Role would go with the namespace, and hide what we would do with it.
    lab.operator.flags.append(f"--kubeconfig={lab.site.plane.kubeconfig}")
    await lab.start()
    await lab.client.delete(NAMESPACES.path(name=lab.namespace))
    await lab.gone(Claim, "w1-1")
    await lab.sees(Node, "w1", untouched)
    assert machine.commands == []
    assert not any(node.spec.unschedulable for node in lab.history)


@pytest.mark.parametrize("draining", [False, True])
async def test_deleting_the_crd_of_claims_powers_nothing_off(lab, draining):
    machine = await lab.add("w1", "running")
    await lab.apply(manifests.workload("db"))
    await lab.runs("db")
    await lab.apply(budget("db"))
    await lab.start()
    if draining:
        await lab.release("w1")
        await lab.says("w1", "Draining")
    path = CRDS.path(name=crd.crd_name(Claim))

    async def gone():
        return await lab.client.get_metadata(path) is None

    try:
        await lab.client.delete(path)
        await lab.kubectl("delete", "pdb", "db")
        await lab.until(gone, "the CRD to go")

        async def readiness():
            return (await lab.operator.fetch(lab.operator.probe_address, "/readyz"))[1]

        await lab.equals(
            readiness,
            "the cache of nodeclaims.infra.homecluster.dev is not synced: "
            "the API server does not know this kind: apply the CRDs\n",
        )
    finally:
        await lab.site.plane.install_crds()
    await lab.sees(Claim, "w1-2", lambda claim: claim.phase == "ready")
    assert (machine.commands, await lab.all(Job)) == ([], [])
