"""A reset Job whose pod the kubelet cannot start."""

from autoscaler.api.core import Job
from autoscaler.api.janitor import GPUReset
from autoscaler.lab.pods import MISSING_IMAGE, MISSING_RUNTIME


async def test_the_cause_outlives_a_pod_that_the_deadline_deleted(lab, janitor_harness):
    await lab.add("w1", "running")
    repository, _, tag = MISSING_IMAGE.rpartition(":")
    image = {"repository": repository, "tag": tag}
    janitor_harness.configure(controllers={"gpuReset": {"resetJob": {"image": image}}})
    await lab.start()
    await janitor_harness.ask(GPUReset, "r")
    await janitor_harness.says(GPUReset, "r", "ResetJobCompleted", "ErrImagePull")
    await lab.patch(Job, "r-reset-job", {"spec": {"activeDeadlineSeconds": 1}})
    reason, message = await janitor_harness.outcome(GPUReset, "r")
    assert (reason, "ErrImagePull: failed to pull" in message) == ("ResetJobFailed", True), message


async def test_a_warning_of_the_waiting_pod_is_on_the_reset(lab, janitor_harness):
    await lab.add("w1", "running")
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": MISSING_RUNTIME}
    await lab.apply({**runtime, "metadata": {"name": MISSING_RUNTIME}})
    janitor_harness.configure(
        controllers={"gpuReset": {"resetJob": {"runtimeClassName": MISSING_RUNTIME}}}
    )
    await lab.start()
    await janitor_harness.ask(GPUReset, "r")
    await janitor_harness.says(
        GPUReset, "r", "ResetJobCompleted", "FailedCreatePodSandBox: Failed to create"
    )
