import pytest

from autoscaler.api import keys
from autoscaler.policy import readiness_gate
from tests import builders
from tests.builders import taint

RACK, GPU = {"rack": "a"}, {"nvidia.com/gpu": "1"}


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (builders.node("False", taints=[taint("cni")]), "DeclaredNodeLabelsUnwritten"),
        (builders.node("False", RACK, taints=[taint("cni")]), "NodeNotReady"),
        (builders.node("True", RACK, taints=[taint("cni")]), "ReadinessTaintsPresent"),
        (builders.node("True", RACK, taints=[taint(keys.NOT_READY)]), "ReadinessTaintsPresent"),
        (builders.node("True", RACK, taints=[taint(keys.UNREACHABLE)]), "ReadinessTaintsPresent"),
        (builders.node("True", RACK, allocatable={"nvidia.com/gpu": "0"}), "DevicesMissing"),
        (builders.node("True", RACK, allocatable=GPU, taints=[taint("other")]), None),
    ],
)
def test_the_first_check_that_fails_is_the_reason(node, reason):
    slot = builders.slot(nodeLabels=RACK, nodeCapacity=GPU)
    blocker = readiness_gate.blocker(
        builders.view(slot, group=builders.group(nodeReadinessTaints=["cni"])), node
    )
    assert (blocker and blocker.reason) == reason
