"""Facts that are stored inside a string come back as they were written."""

import pytest

from autoscaler.api.claim import Action
from autoscaler.api.janitor import KINDS, OperationStatus, Step
from autoscaler.api.lock import Lock
from autoscaler.janitor.policy import stored_messages
from autoscaler.janitor.slot_provider import Order
from tests.janitor.harness import request


def status_with(step, message):
    condition = {"type": step, "status": "True", "reason": "Any", "message": message}
    return OperationStatus.model_validate({"conditions": [condition]})


@pytest.mark.parametrize("summary", ["waiting for Job r", "Job r failed (DeadlineExceeded)"])
@pytest.mark.parametrize("problem", ["", "exited 3", "ErrImagePull: failed to pull: no\nsuch: tag"])
def test_a_pods_problem_survives_in_the_jobs_message(summary, problem):
    message = stored_messages.format_job_message(summary, problem)
    status = status_with(Step.RESET_JOB_COMPLETED, message)
    assert stored_messages.read_pod_problem(status) == problem


@pytest.mark.parametrize("request_id", ["", "5f3a-boot", "zone: a/operation: 7"])
def test_a_request_id_survives_in_the_signals_message(request_id):
    status = status_with(Step.SIGNAL_SENT, stored_messages.format_signal_message(request_id))
    assert stored_messages.read_request_id(status) == request_id


def test_the_messages_of_the_first_release_are_still_read():
    job = status_with(Step.RESET_JOB_COMPLETED, "waiting for Job r: ErrImagePull: not found")
    signal = status_with(Step.SIGNAL_SENT, "5f3a-boot")
    assert stored_messages.read_pod_problem(job) == "ErrImagePull: not found"
    assert stored_messages.read_request_id(signal) == "5f3a-boot"
    assert stored_messages.read_pod_problem(signal) == stored_messages.read_request_id(job) == ""


@pytest.mark.parametrize("kind", KINDS)
def test_an_operations_title_gives_back_its_kind_and_name(kind):
    title = kind.model_validate(request(kind, "xid-79")).title
    assert Lock(metadata={}, spec={"holderIdentity": title}).holder_kind == kind.resource.kind
    assert Order(Action.REBOOT, "w1", by=title).operation_name == "xid-79"
