"""GPUReset, with real DaemonSets for the operands and our own command in the Job."""

import asyncio
import sys
from datetime import UTC, datetime

from autoscaler.api import janitor, keys
from autoscaler.api.core import Job, Node
from autoscaler.api.janitor import GPUReset, RebootNode
from autoscaler.api.scalars import format_time
from tests import programs
from tests.chart.helm import one
from tests.janitor.harness import DEPLOY, OPERANDS, chart, status_and_reason
from tests.janitor.smi import FIRST, SECOND

PLUGIN = {"nvidia-device-plugin-daemonset": "device-plugin", "nvidia-dcgm": "dcgm"}
DRA = {"nvidia-dcgm-dra": "dcgm-dra"}
ON = dict.fromkeys(PLUGIN.values(), "true")
OFF = dict.fromkeys(PLUGIN.values(), "false")


def story(reset):
    return [(c.type, c.status, c.reason) for c in reset.state.conditions]


async def pin(lab, janitor_harness, finalizers=("example.com/slow",)):
    """Keep an operand's pod from leaving."""
    pod = min(await janitor_harness.operands(), key=lambda pod: pod.name)
    await lab.client.patch(pod.path(), {"metadata": {"finalizers": finalizers}})
    return pod


async def test_each_node_has_the_operands_of_its_own_mode_stopped_and_restored(
    lab, janitor_harness, smi
):
    await lab.add("w1", "running")
    for name in ("dra", "bare"):
        await lab.site.add_running(name)
    await janitor_harness.deploy_operands(PLUGIN)
    await janitor_harness.deploy_operands(DRA, "dra", labels={})
    await lab.patch(Node, "w1", {"metadata": {"labels": {f"{DEPLOY}dcgm-exporter": "false"}}})
    await lab.start()

    slow = await pin(lab, janitor_harness)
    await janitor_harness.ask(GPUReset, "r", selector={"uuids": [FIRST]})
    waiting = await janitor_harness.says(GPUReset, "r", "ServicesTornDown", slow.name)
    assert waiting.state.managed_services.node_labels == tuple(sorted(DEPLOY + s for s in OFF))
    assert (waiting.state.phase, await lab.all(Job)) == ("InProgress", [])
    assert await janitor_harness.deploy_labels() == OFF | {"dcgm-exporter": "false"}
    await lab.client.patch(slow.path(), {"metadata": {"finalizers": None}})
    done = await janitor_harness.ended(GPUReset, "r")
    assert story(done) == [
        ("Ready", "True", "ReadyForReset"),
        ("ServicesTornDown", "True", "ServiceTeardownSucceeded"),
        ("ResetJobCreated", "True", "ResetJobCreationSucceeded"),
        ("ResetJobCompleted", "True", "ResetJobSucceeded"),
        ("ServicesRestored", "True", "ServiceRestoreSucceeded"),
        ("Complete", "True", "GPUResetSucceeded"),
    ]
    assert (done.state.phase, done.state.job_ref.name) == ("Succeeded", "r-reset-job")
    assert await janitor_harness.deploy_labels() == ON | {"dcgm-exporter": "false"}
    assert (len(await janitor_harness.operands()), smi.resets, smi.persistent) == (
        2,
        [FIRST],
        [FIRST],
    )
    await janitor_harness.announced(GPUReset, "r", ["OperationStarted", "OperationSucceeded"])

    for node in ("dra", "bare"):
        assert (await janitor_harness.run(GPUReset, node, node))[0] == "GPUResetSucceeded"
    dra, bare = await lab.get(GPUReset, "dra"), await lab.get(GPUReset, "bare")
    assert dra.state.managed_services.node_labels == (f"{DEPLOY}dcgm-dra",)
    assert [status_and_reason(bare, s) for s in ("ServicesTornDown", "ServicesRestored")] == 2 * [
        ("True", "Skipped")
    ]
    assert (
        await janitor_harness.deploy_labels("bare"),
        await janitor_harness.count(GPUReset, "Succeeded"),
    ) == ({}, 3)


async def test_one_operation_at_a_time_and_deletion_waits_out_the_job(lab, janitor_harness, smi):
    w1 = await lab.add("w1", "running")
    await janitor_harness.deploy_operands(PLUGIN)
    await lab.start()
    smi.set("hangs")
    await janitor_harness.ask(GPUReset, "first", selector={"uuids": [FIRST]})
    await lab.until(lambda: smi.resets, "the reset")

    assert (await janitor_harness.run(GPUReset, "all"))[0] == "GPUAlreadyUnderMaintenance"
    await janitor_harness.ask(GPUReset, "second", selector={"uuids": [SECOND]})
    await janitor_harness.says(GPUReset, "second", "Ready", "ResourceContention")
    await janitor_harness.ask(RebootNode, "reboot")
    await janitor_harness.says(RebootNode, "reboot", "SignalSent", "waiting for GPUReset/first")
    for kind, name in ((RebootNode, "reboot"), (GPUReset, "second")):
        await lab.delete(kind, name)

    # Neither cluster-autoscaler nor a person gets it powered off.
    await lab.says("w1", "JanitorAtWork", "Held")
    assert (await lab.node("w1")).annotations[keys.SCALE_DOWN_DISABLED] == "true"
    code, _ = await lab.refused("NodeGroupDeleteNodes", id="pool", nodes=[{"name": "w1"}])
    await lab.release("w1")
    await lab.says("w1", "JanitorAtWork")
    assert (code, await lab.sizes()) == ("FAILED_PRECONDITION", (0, 1, 1))

    await lab.delete(GPUReset, "first")
    await lab.sees(GPUReset, "first", lambda reset: reset.state.phase == "Terminating")
    assert (await janitor_harness.deploy_labels(), w1.commands) == (OFF, [])
    smi.clear("hangs")
    await lab.gone(GPUReset, "first")
    assert await janitor_harness.deploy_labels() == ON
    await lab.asleep("w1")
    assert (await janitor_harness.run(GPUReset, "asleep"))[0] == "NodeNotReady"
    assert (await janitor_harness.run(GPUReset, "unknown", "nowhere"))[0] == "NodeNotFound"
    assert (smi.resets, w1.commands, await janitor_harness.locks()) == ([FIRST], ["soft"], {})


async def test_labels_are_restored_after_a_failed_a_deleted_and_a_refused_job(
    lab, janitor_harness, smi
):
    await lab.add("w1", "running")
    await janitor_harness.deploy_operands(PLUGIN)
    await lab.start()
    smi.set("in-use")
    await janitor_harness.ask(GPUReset, "fails")
    await janitor_harness.says(GPUReset, "fails", "ResetJobCompleted", "ResetJobRunning")
    # Kubernetes would wait half a minute between its three attempts.
    await lab.patch(Job, "fails-reset-job", {"spec": {"backoffLimit": 0}})
    reason, message = await janitor_harness.outcome(GPUReset, "fails")
    assert (reason, "BackoffLimitExceeded" in message) == ("ResetJobFailed", True)
    failed = await lab.get(GPUReset, "fails")
    assert (failed.state.phase, status_and_reason(failed, "ServicesRestored")[0]) == (
        "Failed",
        "True",
    )
    assert (
        await janitor_harness.deploy_labels(),
        await janitor_harness.count(GPUReset, "Failed"),
    ) == (ON, 1)
    assert set(smi.resets) == {f"{FIRST},{SECOND}"}

    await lab.kubectl("label", f"ns/{lab.namespace}", "pod-security.kubernetes.io/enforce=baseline")
    await janitor_harness.ask(GPUReset, "forbidden")
    await janitor_harness.says(GPUReset, "forbidden", "ResetJobCompleted", "violates PodSecurity")
    await lab.delete(Job, "forbidden-reset-job", propagationPolicy="Background")
    assert (await janitor_harness.outcome(GPUReset, "forbidden"))[0] == "ResetJobNotFound"
    assert await janitor_harness.deploy_labels() == ON

    too_much = {"resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}}
    janitor_harness.configure(controllers={"gpuReset": {"resetJob": too_much}})
    await janitor_harness.restart()
    assert (await janitor_harness.run(GPUReset, "refused"))[0] == "ResetJobCreationFailed"
    assert await janitor_harness.deploy_labels() == ON


async def test_a_manager_of_ones_own_and_its_timeouts(lab, janitor_harness, smi):
    await lab.add("w1", "running")
    await janitor_harness.deploy_operands({"agent": "agent"}, labels={"owner": "me"})
    await janitor_harness.deploy_operands({"nvidia-dcgm": "dcgm"})
    app = {"appSelector": {"app": "agent"}, "nodeLabel": f"{DEPLOY}agent", "disabledValue": "no"}
    spec = {"namespace": OPERANDS, "managerSelector": {"owner": "me"}, "apps": [app]}
    spec |= {"teardownTimeout": "4s", "restoreTimeout": "1s"}
    janitor_harness.configure(
        controllers={"gpuReset": {"serviceManager": {"name": "mine", "spec": spec}}}
    )
    await lab.start()

    await pin(lab, janitor_harness)
    await lab.kubectl(
        "delete", "daemonset/agent", f"--namespace={OPERANDS}", "--cascade=background"
    )
    assert (await janitor_harness.run(GPUReset, "r"))[0] == "ServiceTeardownTimeoutExceeded"
    assert (
        status_and_reason(await lab.get(GPUReset, "r"), "ServicesRestored")[1]
        == "RestoreTimeoutExceeded"
    )
    assert await janitor_harness.deploy_labels() == {"agent": "true", "dcgm": "true"}
    seen = {(n.labels.get(f"{DEPLOY}agent"), n.labels.get(f"{DEPLOY}dcgm")) for n in lab.history}
    assert (("no", "true") in seen, smi.resets) == (True, [])
    assert await janitor_harness.count(GPUReset, "TimedOut") == 1


async def test_the_timeout_ends_the_job_and_meanwhile_the_machine_is_not_lost(
    lab, janitor_harness, smi
):
    w1 = await lab.add("w1", "running")
    await janitor_harness.deploy_operands(PLUGIN)
    await lab.start(lostAfter="1s")
    smi.set("hangs")
    await janitor_harness.ask(GPUReset, "r")
    await lab.until(lambda: smi.resets, "the reset")
    w1.kubelet.connected = False
    assert "GPUReset/r is at work" in await lab.says("w1", "KubeletSilent")
    await asyncio.sleep(2)  # past lostAfter
    w1.kubelet.connected = True
    await lab.in_service("w1")
    assert await lab.events("w1", "ClaimFailed") == []

    # An uninstall at this moment leaves no label off either.
    await lab.operator.process.kill()
    job = one(await chart(lab), "Job", f"{keys.APP}-hand-back")
    arguments = job["spec"]["template"]["spec"]["containers"][0]["args"]
    here = (f"--namespace={lab.namespace}", f"--kubeconfig={lab.site.plane.kubeconfig}")
    code, output = await programs.run(sys.executable, "-m", "autoscaler", *arguments, *here)
    assert (code, "removed the finalizer of GPUReset/r" in output) == (0, True), output
    assert (
        (await lab.get(GPUReset, "r")).metadata.finalizers,
        await janitor_harness.deploy_labels(),
    ) == (
        (),
        ON,
    )

    janitor_harness.configure(timeout="1h", controllers={"gpuReset": {"timeout": "1s"}})
    # The last operator's clock was far ahead.
    to_come = {"status": {"startTime": "2999-01-01T00:00:00Z"}}
    await lab.client.patch(GPUReset.resource.path(name="r", sub="status"), to_come)
    await lab.patch(Node, "w1", {"metadata": {"labels": {DEPLOY + k: v for k, v in OFF.items()}}})
    await lab.operator.start()
    reason, message = await janitor_harness.outcome(GPUReset, "r")
    assert (reason, "DeadlineExceeded" in message) == ("ResetJobFailed", True)
    assert (await janitor_harness.deploy_labels(), await lab.all(Job)) == (ON, [])
    await lab.until(lambda: smi.persistent == [FIRST], "persistence mode")


async def test_an_object_with_no_record_has_what_is_switched_off_restored(
    lab, janitor_harness, smi
):
    await lab.add("w1", "running")
    await janitor_harness.deploy_operands(PLUGIN)
    await lab.patch(Node, "w1", {"metadata": {"labels": {f"{DEPLOY}dcgm": "false"}}})
    now = format_time(datetime.now(UTC))
    steps = ("Ready", "ServicesTornDown", "ResetJobCreated", "ResetJobCompleted")
    conditions = [
        {"type": step, "status": "True", "reason": "Earlier", "lastTransitionTime": now}
        for step in steps
    ]
    await janitor_harness.ask(GPUReset, "old")
    await lab.patch(GPUReset, "old", {"metadata": {"finalizers": [janitor.FINALIZER]}})
    status = {"startTime": now, "phase": "InProgress", "conditions": conditions}
    await lab.client.patch(GPUReset.resource.path(name="old", sub="status"), {"status": status})
    # What has begun is seen through, whatever the switches now say.
    janitor_harness.configure(manualMode=True, controllers={"gpuReset": {"enabled": False}})
    await janitor_harness.ask(GPUReset, "new")
    await lab.start()
    assert (await janitor_harness.outcome(GPUReset, "old"))[0] == "GPUResetSucceeded"
    assert (await lab.get(GPUReset, "old")).state.managed_services.node_labels == (f"{DEPLOY}dcgm",)
    assert (await janitor_harness.deploy_labels(), (await lab.get(GPUReset, "new")).status) == (
        ON,
        None,
    )

    janitor_harness.configure(manualMode=True)
    await janitor_harness.restart()
    waiting = await janitor_harness.says(GPUReset, "new", "ManualMode", "OutsideActorRequired")
    assert (len(waiting.state.conditions), await janitor_harness.locks(), smi.calls) == (1, {}, [])
