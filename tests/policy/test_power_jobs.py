import re
from datetime import timedelta

import pytest

from autoscaler.api.claim import Direction, PowerRun
from autoscaler.api.core import Job, Pod
from autoscaler.api.group import GroupSpec
from autoscaler.api.scalars import LABEL_VALUE
from autoscaler.policy import power_jobs
from autoscaler.policy.power_off import NotBefore, Verdict, evaluate_shutdown
from tests import builders
from tests.builders import NOW, after


def run(state, attempt=1, **more):
    return PowerRun.model_validate({"job": "j", "attempt": attempt, "state": state, **more})


def job(verdict=None, reason=""):
    conditions = [{"type": verdict, "status": "True", "reason": reason}] if verdict else []
    return Job.model_validate({"metadata": {"uid": "u"}, "status": {"conditions": conditions}})


def pod(phase, **state):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "u"}
    status = {"phase": phase, "containerStatuses": [{"state": state}]}
    return [Pod.model_validate({"metadata": {"ownerReferences": [owner]}, "status": status})]


@pytest.mark.parametrize(
    ("before", "its_job", "pods", "state", "code"),
    [
        ("Requested", None, [], "Requested", None),
        ("Requested", job(), [], "Waiting", None),
        ("Running", None, [], "Vanished", None),
        ("Waiting", job(), pod("Running", running={}), "Running", None),
        ("Waiting", job("Complete"), [], "Succeeded", 0),
        (
            "Waiting",
            job(),
            pod("Failed", terminated={"exitCode": 3, "startedAt": NOW}),
            "Failed",
            3,
        ),
        ("Waiting", job(), pod("Failed"), "NeverStarted", None),
        ("Running", job(), pod("Failed"), "Failed", None),
        ("Waiting", job("Failed"), pod("Pending"), "Waiting", None),
        ("Waiting", job("Failed", "DeadlineExceeded"), [], "Failed", None),
        (
            "Waiting",
            job(),
            pod("Failed", terminated={"reason": "StartError"}),
            "NeverStarted",
            None,
        ),
        (
            "Waiting",
            job(),
            pod("Failed", terminated={"reason": "ContainerStatusUnknown"}),
            "Failed",
            None,
        ),
        ("Running", job("Failed", "DeadlineExceeded"), [], "Failed", None),
        ("Waiting", job("Failed", "BackoffLimitExceeded"), [], "Failed", None),
    ],
)
def test_what_a_job_and_its_pod_say(before, its_job, pods, state, code):
    seen = power_jobs.observe(run(before), its_job, pods, NOW)
    assert (seen.state, seen.exit_code) == (state, code)
    assert bool(seen.ended_at) == (state not in ("Requested", "Waiting", "Running"))


def test_a_pod_that_is_gone_never_started_only_if_we_saw_it_blocked_or_withdrew_it():
    timed_out = job("Failed", "DeadlineExceeded")
    assert (
        power_jobs.observe(run("Waiting", obstacle="no node"), timed_out, [], NOW).state
        == "NeverStarted"
    )
    assert power_jobs.observe(run("Waiting", withdrawn=True), None, [], NOW).state == "NeverStarted"
    assert power_jobs.observe(run("Running", withdrawn=True), None, [], NOW).state == "Vanished"


@pytest.mark.parametrize(
    ("ended", "silent_at", "seconds", "expected"),
    [
        (run("Succeeded"), None, 179, NotBefore(after(180))),
        (run("Succeeded"), None, 180, Verdict.RETRY),
        (run("Succeeded", 3), None, 180, Verdict.REFUSED),
        (run("Failed"), None, 179, NotBefore(after(180))),
        (run("Failed"), None, 180, Verdict.REFUSED),
        (run("Succeeded", bootId="now"), None, 180, Verdict.RETRY),
        (run("Succeeded", bootId="earlier"), None, 180, Verdict.BOOTED_AGAIN),
        (run("Vanished"), None, 180, Verdict.REFUSED),
        (run("Succeeded"), 40, 99, NotBefore(after(100))),
        (run("Succeeded"), 40, 100, Verdict.OFF),
        (run("Failed"), 40, 100, Verdict.OFF),
        (run("Succeeded", silentBefore=True), -900, 59, NotBefore(after(60))),
        (run("Succeeded", silentBefore=True), -900, 60, Verdict.OFF),
        (run("Failed", silentBefore=True), -900, 900, Verdict.UNCONFIRMED),
        (run("NeverStarted"), None, 0, Verdict.RETRY),
        (run("NeverStarted", 3), None, 0, Verdict.REFUSED),
        (run("NeverStarted", 3), 0, 900, Verdict.UNCONFIRMED),
    ],
)
def test_whether_a_machine_is_off(ended, silent_at, seconds, expected):
    silent_since = None if silent_at is None else after(silent_at)
    assert (
        evaluate_shutdown(ended, NOW, silent_since, "now", GroupSpec(), after(seconds)) == expected
    )


def test_long_claim_names_give_valid_and_distinct_job_names():
    stem = "a" * 43 + "." + "b" * 200
    names = {
        power_jobs.new_run(builders.claim(f"{stem}-{n}"), Direction.SHUTDOWN).job for n in (1, 2)
    }
    assert len(names) == 2
    assert all(
        len(name) <= 63 and re.match(LABEL_VALUE, name) and ".-" not in name for name in names
    )


def test_both_forms_of_volume_and_both_levels_of_security_reach_the_pod():
    spec = {
        "image": "i",
        "serviceAccount": "power",
        "hostNetwork": True,
        "securityContext": {"runAsUser": 1, "fsGroup": 2},
        "volumes": [
            {"name": "a", "mountPath": "/a", "configMapName": "script"},
            {"name": "b", "secret": {"secretName": "key", "defaultMode": 256}},
        ],
        "volumeMounts": [{"name": "b", "mountPath": "/b"}],
    }
    slot = builders.slot(startupPodSpec=spec)
    manifest = power_jobs.manifest(
        slot, builders.claim(), Direction.STARTUP, "j", timedelta(minutes=1)
    )
    pod = manifest["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert pod["volumes"] == [{"name": "a", "configMap": {"name": "script"}}, spec["volumes"][1]]
    assert [mount["mountPath"] for mount in container["volumeMounts"]] == ["/a", "/b"]
    assert (pod["securityContext"], container["securityContext"]) == (
        {"fsGroup": 2},
        {"runAsUser": 1},
    )
    assert (pod["serviceAccountName"], pod["dnsPolicy"]) == ("power", "ClusterFirstWithHostNet")
    assert "automountServiceAccountToken" not in pod
