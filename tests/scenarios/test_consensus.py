"""A running machine that would be a misleading example of its group."""

import pytest

from autoscaler.api import keys
from autoscaler.api.core import Pod
from autoscaler.lab import manifests
from tests.manifests import affinity


async def test_a_disputed_key_boots_nothing_and_other_pods_still_wake_the_group(lab):
    await lab.add("fsn1", "running", nodeLabels={keys.ZONE: "fsn1"})
    for name in ("hel1-a", "hel1-b"):
        await lab.add(name, nodeLabels={keys.ZONE: "hel1"})
    await lab.apply(manifests.workload("resident"))
    await lab.runs("resident")
    await lab.start()
    await lab.autoscale()

    await lab.apply(manifests.workload("picky", nodeSelector={keys.ZONE: "fsn1"}))
    await lab.loops(8)
    assert lab.commands() == {}

    await lab.apply(manifests.workload("easy"))
    await lab.runs("easy")
    await lab.delete(Pod, "easy")
    await lab.asleep("hel1-a")
    assert lab.commands() == {"hel1-a": ["on", "soft"]}
    assert (await lab.get(Pod, "picky")).status.phase == "Pending"


@pytest.mark.parametrize(
    "pin",
    [{"nodeSelector": {keys.NODE_SLOT: "w1"}}, {"affinity": affinity(keys.NODE_SLOT, "In", "w1")}],
    ids=["selector", "affinity"],
)
async def test_a_pod_that_names_a_full_slot_boots_no_other(lab, pin):
    await lab.add("w1", "running")
    await lab.add("w2")
    await lab.apply(manifests.workload("resident", {"cpu": "3"}, nodeName="w1"))
    await lab.start()
    await lab.apply(manifests.workload("pinned", {"cpu": "3"}, **pin))

    async def is_an_example():
        await lab.call("Refresh")
        return bool((await lab.call("NodeGroupForNode", node={"name": "w1"})).nodeGroup.id)

    await lab.equals(is_an_example, False)
    await lab.autoscale()
    await lab.loops(6)
    assert lab.commands() == {}

    await lab.scaler.stop()  # its calls would end the window in which we ask
    lab.scaler = None
    await lab.delete(Pod, "resident", gracePeriodSeconds=0)
    await lab.runs("pinned")
    await lab.equals(is_an_example, True)
