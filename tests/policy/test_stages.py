"""The stage that follows from each shape of claim."""

import pytest

from autoscaler.api.claim import Stop
from autoscaler.policy.stages import Stage, stage_of
from tests import builders
from tests.builders import NOW

LIVE = [
    ("pending", None, Stage.LAUNCHING),
    ("pending", NOW, Stage.LAUNCHING),
    ("booting", None, Stage.BOOTING),
    ("booting", NOW, Stage.READINESS_GATE),
    ("ready", None, Stage.IN_SERVICE),
    ("ready", NOW, Stage.IN_SERVICE),
]
RELEASES = [(True, None), (False, "Reboot"), (False, "Terminate"), (True, "Reboot")]


def claim(phase, returned_at, deleting=False, stop=None):
    plain = builders.claim(phase=phase, deleting=deleting, returnedAt=returned_at)
    order = Stop(action=stop, by="someone") if stop else None
    return plain.but(spec=plain.spec.but(stop=order))


def test_a_slot_with_no_claim_is_unclaimed():
    assert stage_of(None) is Stage.UNCLAIMED


def test_a_claim_with_no_status_is_launching():
    assert stage_of(builders.claim().but(status=None)) is Stage.LAUNCHING


@pytest.mark.parametrize(("phase", "returned_at", "stage"), LIVE)
def test_a_live_claim_has_the_stage_of_its_phase(phase, returned_at, stage):
    assert stage_of(claim(phase, returned_at)) is stage


@pytest.mark.parametrize(("deleting", "stop"), RELEASES)
@pytest.mark.parametrize("returned_at", [None, NOW])
@pytest.mark.parametrize("phase", ["pending", "booting", "ready"])
def test_a_deleted_or_stopped_claim_is_releasing(phase, returned_at, deleting, stop):
    assert stage_of(claim(phase, returned_at, deleting, stop)) is Stage.RELEASING


@pytest.mark.parametrize(("deleting", "stop"), [(False, None), *RELEASES])
@pytest.mark.parametrize("returned_at", [None, NOW])
@pytest.mark.parametrize("phase", ["failed", "completed"])
def test_a_claim_that_has_ended_is_finalizing(phase, returned_at, deleting, stop):
    assert stage_of(claim(phase, returned_at, deleting, stop)) is Stage.FINALIZING


@pytest.mark.parametrize(
    ("shape", "stage"),
    [
        ({"phase": "completed"}, Stage.FINALIZING),
        ({"phase": "completed", "locks": False}, Stage.UNCLAIMED),
        ({"phase": "booting", "deleting": True}, Stage.RELEASING),
        ({"phase": "pending", "deleting": True}, Stage.UNCLAIMED),
    ],
)
def test_a_claim_with_no_work_left_on_the_machine_leaves_its_slot_unclaimed(shape, stage):
    assert stage_of(builders.view(None, builders.claim(**shape)).acting_claim) is stage
