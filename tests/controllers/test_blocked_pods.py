"""Power pods that a kubelet cannot start."""

from autoscaler.api.claim import Claim
from autoscaler.api.core import Event, Job, Pod
from autoscaler.lab import manifests
from autoscaler.lab.pods import MISSING_IMAGE
from tests.manifests import script


async def pod_events(lab, reason):
    query = {"fieldSelector": f"involvedObject.kind=Pod,reason={reason}"}
    return (await lab.client.get(Event.resource.path(lab.namespace), query))["items"]


async def blocked_shutdown(lab, attempt):
    def blocked(claim):
        run = claim.state.shutdown
        return claim.final or (run and run.attempt == attempt and run.obstacle)

    claim = await lab.sees(Claim, "w1-1", blocked, f"attempt {attempt} to be blocked")
    assert not claim.final, claim.message
    return claim.state.shutdown.job


async def test_a_shutdown_pod_whose_image_cannot_be_pulled_is_no_veto(lab):
    await lab.add("w1", "running", shutdownPodSpec={"image": MISSING_IMAGE})
    await lab.start(shutdownTimeout="1s")
    await lab.release("w1")
    deadline = {"spec": {"activeDeadlineSeconds": 1}}

    # The operator sees the pod's last status, which a finalizer keeps.
    job = await blocked_shutdown(lab, 1)
    (pod,) = await lab.all(Pod)
    held = [*pod.metadata.finalizers, "example.com/slow"]
    await lab.patch(Pod, pod.name, {"metadata": {"finalizers": held}})
    await lab.patch(Job, job, deadline)
    try:
        job = await blocked_shutdown(lab, 2)
        (container,) = (await lab.get(Pod, pod.name)).status.container_statuses
    finally:
        await lab.patch(Pod, pod.name, {"metadata": {"finalizers": None}})
    end = container.state["terminated"]
    assert (end.reason, end.exit_code, end.started_at) == ("ContainerStatusUnknown", 137, None)

    # A person deletes the pod, and it is gone before the operator looks.
    await lab.operator.close()
    await lab.kubectl("delete", "pods", f"--selector=job-name={job}")
    await lab.operator.start()

    await lab.patch(Job, await blocked_shutdown(lab, 3), deadline)
    message = (await lab.event("w1", "ShutdownRefused"))["message"]
    assert "never started: ErrImagePull: failed to pull" in message
    assert "(attempt 3)" in message


async def test_a_missing_volume_is_on_the_slot_once_and_the_pod_runs_when_it_is_there(lab):
    volume = {"name": "key", "mountPath": "/key", "secretName": "absent"}
    await lab.add(
        "w1", startupPodSpec=lambda m: {**manifests.power_pod(m, True), "volumes": [volume]}
    )
    await lab.start()
    await lab.wake("w1")
    (event,) = await lab.until(lambda: pod_events(lab, "FailedMount"), "the kubelet's Event")
    (pod,) = await lab.all(Pod)
    assert pod.status.container_statuses[0].state["waiting"].reason == "ContainerCreating"

    async def repeated(times):
        return (await pod_events(lab, "FailedMount"))[0]["count"] >= event["count"] + times

    await lab.until(lambda: repeated(6), "the Event to repeat")
    message = await lab.says("w1", "PowerPodPending")
    assert 'FailedMount: MountVolume.SetUp failed for volume "key" : secret "absent"' in message
    before = await lab.versions()
    await lab.until(lambda: repeated(12), "the Event to repeat again")
    assert await lab.versions() == before
    assert len(await lab.events("w1", "PowerPodBlocked")) == 1

    await lab.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "absent"}})
    await lab.in_service("w1")
    assert lab.commands() == {"w1": ["on"]}


async def test_the_runtimes_complaint_is_shown_without_the_pods_arguments(lab):
    await lab.add("typo", startupPodSpec={"image": "i", "command": ["/no/such/command"]})
    await lab.add("line", startupPodSpec={"image": "i", "command": ["wake --password hunter2"]})
    await lab.start()
    for slot, shown in (("typo", "/no/such/command"), ("line", "***")):
        await lab.wake(slot)
        message = await lab.says(slot, "StartupFailed", "SetAside")
        assert f'StartError: unable to start container process: exec: "{shown}"' in message
    assert "hunter2" not in str([await lab.events("line"), await lab.all(Claim)])


async def test_a_pod_that_was_blocked_and_then_ran_unseen_is_not_run_again(lab):
    variable = {"name": "X", "valueFrom": {"secretKeyRef": {"name": "late", "key": "x"}}}
    await lab.add("w1", startupPodSpec={**script("sleep 600"), "env": [variable]})
    await lab.start()
    await lab.wake("w1")
    await lab.event("w1", "PowerPodBlocked")
    await lab.operator.close()
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "late"}}
    await lab.apply({**secret, "stringData": {"x": "1"}})
    await lab.until(lambda: pod_events(lab, "Started"), "the pod to start")
    (job,) = await lab.all(Job)
    await lab.patch(Job, job.name, {"spec": {"activeDeadlineSeconds": 1}})
    await lab.equals(lambda: lab.all(Pod), [])

    await lab.operator.start()
    claim = await lab.sees(Claim, "wake-w1", lambda c: c.final or c.state.startup.attempt > 1)
    assert (claim.state.startup.attempt, claim.state.startup.state) == (1, "Failed")
