"""`lab.start()` refuses what would move a slot while it waits for the slots to settle."""

import pytest

from autoscaler.api import keys
from autoscaler.api.janitor import RebootNode, TerminateNode
from autoscaler.lab import manifests
from tests import harness
from tests.janitor.harness import request

EVERY_TAINT = [{"operator": "Exists"}]


@pytest.mark.parametrize(
    ("early", "named"),
    [
        (manifests.workload("pinned", nodeSelector={keys.HOSTNAME: "w1"}), "Pod pinned"),
        (manifests.workload("bound", nodeName="w1", tolerations=EVERY_TAINT), "Pod bound"),
        (manifests.claim("early", "w1"), "NodeClaim early"),
        (request(RebootNode, "early"), "RebootNode early"),
        (request(TerminateNode, "early"), "TerminateNode early"),
    ],
    ids=["pinned pod", "bound pod", "claim", "reboot", "terminate"],
)
async def test_an_object_that_would_race_the_start_is_named(lab, monkeypatch, early, named):
    monkeypatch.setattr(harness, "PLACEMENT_SECONDS", 1)
    await lab.add("w1")
    await lab.apply(early)
    with pytest.raises(AssertionError, match=f"{named} would race lab.start"):
        await lab.start()
    assert not hasattr(lab.operator, "process")


async def test_cluster_autoscaler_may_not_run_before_the_start(lab, monkeypatch):
    monkeypatch.setattr(harness, "PLACEMENT_SECONDS", 1)
    await lab.add("w1")
    await lab.autoscale()
    with pytest.raises(AssertionError, match=r"cluster-autoscaler would race lab\.start"):
        await lab.start(minSize=1)


async def test_a_pod_that_finds_a_running_machine_is_no_race(lab):
    await lab.add("w1")
    await lab.add("up", "running")
    await lab.apply(manifests.workload("web"))
    await lab.start()
    await lab.runs("web")
    assert lab.commands() == {}
