"""How long `hand-back` waits for a machine that was told to shut down."""

import pytest

from autoscaler.api import keys
from autoscaler.api.core import Job, Pod
from autoscaler.install.shutdowns import Shutdowns
from autoscaler.policy import node_marks
from tests import builders
from tests.builders import after

METADATA = {"labels": {keys.JOB_TYPE: "shutdown", keys.JOB_SLOT: "w1"}}


@pytest.mark.parametrize("skew", [-1e8, 1e9])
def test_the_wait_runs_from_first_sight_whatever_the_mark_says(skew):
    node, shutdowns = node_marks.expect_stop(builders.node(), after(skew)), Shutdowns()
    assert [shutdowns.may_go_down(node, "w1", now) for now in (5, 184, 185)] == [True, True, False]


@pytest.mark.parametrize(("phase", "waits"), [("Pending", False), ("Running", True)])
def test_a_withdrawn_shutdown_is_waited_for_only_if_its_pod_started(phase, waits):
    node, shutdowns = node_marks.expect_stop(builders.node(), after(0)), Shutdowns()
    shutdowns.observe([Job(metadata=METADATA), Pod(metadata=METADATA, status={"phase": phase})])
    assert shutdowns.may_go_down(node, "w1", 0)
    shutdowns.observe([])
    assert shutdowns.may_go_down(node, "w1", 1) is waits
