"""Why a power pod does not start, and whether it ever did."""

import pytest

from autoscaler.api.core import Pod, PodEvent
from autoscaler.policy import pod_events, power_jobs
from tests.builders import NOW, after
from tests.policy.test_power_jobs import job, run

PULL = "ErrImagePull: not found"
UNKNOWN = {"terminated": {"reason": "ContainerStatusUnknown", "exitCode": 137, "message": "lost"}}
CREATING = {"waiting": {"reason": "ContainerCreating"}}
MOUNT, STARTED = ("Warning", "FailedMount", "no secret"), ("Normal", "Started", "")


def pod(phase, state, deleting=True, **container):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "u"}
    metadata = {"ownerReferences": [owner], "deletionTimestamp": NOW if deleting else None}
    status = {"phase": phase, "containerStatuses": [{"state": state, **container}]}
    return Pod.model_validate({"metadata": metadata, "status": status})


def events(*rows, container="power", pod_name="j-abcde"):
    """Events of (type, reason, message), a second apart."""
    subject = {"name": pod_name, "fieldPath": f"spec.containers{{{container}}}"}
    return [
        PodEvent.model_validate(
            {
                "metadata": {"creationTimestamp": after(second)},
                "involvedObject": subject,
                **dict(zip(("type", "reason", "message"), row, strict=True)),
            }
        )
        for second, row in enumerate(rows)
    ]


def test_a_pod_that_is_deleted_while_stuck_never_started_and_its_cause_is_kept():
    assert power_jobs.pending_cause(pod("Pending", CREATING), before=PULL) == PULL
    assert power_jobs.pending_cause(pod("Pending", CREATING, deleting=False), before=PULL) is None
    ended = [pod("Failed", UNKNOWN)]
    seen = power_jobs.observe(run("Waiting", obstacle=PULL), job(), ended, NOW)
    assert (seen.state, seen.exit_code, seen.obstacle) == ("NeverStarted", None, PULL)
    unseen = power_jobs.observe(run("Waiting"), job(), ended, NOW, events(MOUNT))
    assert (unseen.state, unseen.obstacle) == ("NeverStarted", "FailedMount: no secret")
    assert power_jobs.termination_message(ended[0]) is None


@pytest.mark.parametrize("withdrawn", [None, True])
@pytest.mark.parametrize(
    ("before", "pods", "rows"),
    [
        ("Running", [pod("Failed", UNKNOWN)], []),
        ("Waiting", [pod("Failed", UNKNOWN, lastState=UNKNOWN)], []),
        ("Waiting", [pod("Failed", UNKNOWN, restartCount=1)], []),
        ("Waiting", [pod("Failed", UNKNOWN, containerID="containerd://1")], []),
        ("Waiting", [pod("Failed", CREATING, lastState=UNKNOWN)], []),
        ("Waiting", [pod("Failed", UNKNOWN)], [MOUNT, STARTED]),
        ("Waiting", [], [MOUNT, STARTED]),
    ],
)
def test_any_trace_of_a_container_forbids_a_second_run(before, pods, rows, withdrawn):
    stuck = run(before, obstacle=PULL, withdrawn=withdrawn)
    seen = power_jobs.observe(stuck, job("Failed", "DeadlineExceeded"), pods, NOW, events(*rows))
    assert seen.state == "Failed"


def test_a_stuck_pod_that_someone_deleted_never_started_only_if_its_events_agree():
    def state(seen_events):
        failed = job("Failed", "BackoffLimitExceeded")
        return power_jobs.observe(run("Waiting", obstacle=PULL), failed, [], NOW, seen_events).state

    assert state(events(MOUNT)) == "NeverStarted"
    assert state(events(STARTED, MOUNT, container="injected")) == "NeverStarted"
    assert state(events(MOUNT, ("Normal", "Pulled", ""))) == "Failed"
    assert state([]) == "Failed"


def test_the_runtime_and_the_kubelet_are_quoted_when_they_refuse_a_pod():
    refused = pod("Failed", {"terminated": {"reason": "StartError", "message": "no such file"}})
    rejected = refused.but(
        status=refused.status.but(container_statuses=(), reason="OutOfcpu", message="it has 1")
    )
    causes = [
        power_jobs.observe(run("Waiting"), job(), [p], NOW).obstacle for p in (refused, rejected)
    ]
    assert causes == ["StartError: no such file", "OutOfcpu: it has 1"]


def sandbox(digit, prefix=""):
    return ("Warning", "FailedCreatePodSandBox", f'{prefix}sandbox "{digit * 64}": no network')


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], None),
        ([("Warning", "FailedScheduling", "full"), ("Normal", "Scheduled", "")], None),
        ([("Warning", "DNSConfigForming", "too many servers")], None),
        ([("Warning", "FailedMount", "cache not synced"), MOUNT], "FailedMount: no secret"),
        ([MOUNT, ("Normal", "Pulling", "")], None),
        ([sandbox("a")], "FailedCreatePodSandBox: sandbox: no network"),
        (
            [sandbox("a"), sandbox("b"), sandbox("c", "(combined from similar events): ")],
            "FailedCreatePodSandBox: sandbox: no network",
        ),
    ],
)
def test_a_warning_explains_a_container_that_is_still_being_created(rows, cause):
    assert (
        power_jobs.pending_cause(pod("Pending", CREATING, deleting=False), events(*rows)) == cause
    )


def test_the_back_off_between_two_pulls_is_no_new_cause():
    pause = pod("Pending", {"waiting": {"reason": "ImagePullBackOff"}}, deleting=False)
    assert power_jobs.pending_cause(pause, before=PULL) == PULL
    assert power_jobs.pending_cause(pause) == "ImagePullBackOff"


@pytest.mark.parametrize(("name", "prefix"), [("j", "j-"), ("j" * 62, "j" * 58)])
def test_a_jobs_name_finds_the_events_of_its_pods(name, prefix):
    (event,) = events(MOUNT, pod_name=f"{prefix}x7k2p")
    assert pod_events.prefix_of_event(event) == pod_events.prefix_of_job(name)
