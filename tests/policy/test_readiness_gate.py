import pytest

from autoscaler.api import keys
from autoscaler.policy import gate
from tests.unit import make
from tests.unit.make import taint

RACK, GPU = {"rack": "a"}, {"nvidia.com/gpu": "1"}


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (make.node("False", taints=[taint("cni")]), "DeclaredNodeLabelsUnwritten"),
        (make.node("False", RACK, taints=[taint("cni")]), "NodeNotReady"),
        (make.node("True", RACK, taints=[taint("cni")]), "ReadinessTaintsPresent"),
        (make.node("True", RACK, taints=[taint(keys.NOT_READY)]), "ReadinessTaintsPresent"),
        (make.node("True", RACK, taints=[taint(keys.UNREACHABLE)]), "ReadinessTaintsPresent"),
        (make.node("True", RACK, allocatable={"nvidia.com/gpu": "0"}), "DevicesMissing"),
        (make.node("True", RACK, allocatable=GPU, taints=[taint("other")]), None),
    ],
)
def test_the_first_check_that_fails_is_the_reason(node, reason):
    slot = make.slot(nodeLabels=RACK, nodeCapacity=GPU)
    blocker = gate.blocker(make.view(slot, group=make.group(nodeReadinessTaints=["cni"])), node)
    assert (blocker and blocker.reason) == reason
