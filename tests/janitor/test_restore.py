"""An operation that comes back from a backup, with a new uid and no status, never acts again."""

import pytest

from autoscaler.api import janitor
from autoscaler.api.claim import Claim
from autoscaler.api.core import Job, Node
from autoscaler.api.janitor import GPUReset, RebootNode, TerminateNode
from autoscaler.api.lock import Lock
from tests.janitor.harness import DEPLOY, request
from tests.janitor.test_reboot_terminate import protected_pod


async def backed_up(lab, kind, name):
    """The object as a restore would create it."""
    raw = await lab.client.get(kind.resource.path(lab.namespace, name))
    kept = ("name", "labels", "annotations", "finalizers")
    metadata = {key: raw["metadata"][key] for key in kept if key in raw["metadata"]}
    if kind is Job:
        del raw["spec"]["selector"], raw["spec"]["template"]["metadata"]["labels"]
        metadata["labels"] = {key: metadata["labels"][key] for key in ("app", "type")}
    return {key: raw[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}


async def lose(lab, kind, name):
    await lab.patch(kind, name, {"metadata": {"finalizers": None}})
    await lab.delete(kind, name, propagationPolicy="Background")
    await lab.gone(kind, name)


async def test_what_had_finished_gets_its_status_back_and_does_nothing(lab, janitor_harness, smi):
    w1 = await lab.add("w1", "running")
    await lab.start()
    kept_for_good = {janitor.PRESERVE: "true"}
    kinds, statuses = (GPUReset, RebootNode, TerminateNode), []
    for kind in kinds:
        await janitor_harness.ask(kind, "r", annotations=kept_for_good)
        statuses.append((await janitor_harness.ended(kind, "r")).status)
    await lab.wake("w1")
    await lab.in_service("w1")
    job = await backed_up(lab, Job, "r-reset-job")
    backup = [await backed_up(lab, kind, "r") for kind in kinds]
    await lose(lab, Job, "r-reset-job")
    for kind in kinds:
        await lose(lab, kind, "r")
    commands = list(w1.commands)

    await lab.apply(job, *backup)
    assert [(await janitor_harness.ended(kind, "r")).status for kind in kinds] == statuses
    await lab.gone(Job, "r-reset-job")
    assert (job["spec"]["suspend"], w1.commands, len(smi.resets)) == (True, commands, 1)

    # A copy under another name is a new request.
    backup[0]["metadata"]["name"] = "again"
    await lab.apply(backup[0])
    assert (await janitor_harness.outcome(GPUReset, "again"))[0] == "GPUResetSucceeded"
    assert len(smi.resets) == 2


async def test_what_was_under_way_ends_and_leaves_no_lock_order_or_label(lab, janitor_harness, smi):
    w1 = await lab.add("w1", "running")
    await lab.add("w2", "running")
    await janitor_harness.deploy_operands({"nvidia-dcgm": "dcgm"}, "w2")
    await lab.patch(Node, "w2", {"metadata": {"labels": {f"{DEPLOY}dcgm-exporter": "false"}}})
    await protected_pod(lab)
    await lab.start()
    smi.set("hangs")
    await janitor_harness.ask(TerminateNode, "t")
    await janitor_harness.ask(GPUReset, "r", "w2")
    await janitor_harness.says(TerminateNode, "t", "NodeTerminated", "disruption budget")
    await lab.until(lambda: smi.resets, "the reset")
    await lab.operator.process.kill()
    objects = ((Lock, "w1"), (Lock, "w2"), (TerminateNode, "t"), (GPUReset, "r"))
    backup = [await backed_up(lab, *each) for each in objects]
    for each in objects:
        await lose(lab, *each)

    await lab.apply(*backup)
    await lab.operator.start()
    for kind, name in objects[2:]:
        assert (await janitor_harness.outcome(kind, name))[0] == "RestoredFromBackup"
    await lab.sees(Claim, "w1-1", lambda claim: claim.spec.stop.withdrawn and claim.final)
    await lab.in_service("w1")
    assert await janitor_harness.deploy_labels("w2") == {"dcgm": "true", "dcgm-exporter": "false"}
    assert (w1.commands, len(smi.resets), await janitor_harness.locks()) == ([], 1, {})


@pytest.mark.parametrize(
    "marks",
    [
        {"annotations": {janitor.EXPIRY: "2999-01-01T00:00:00Z"}},
        {"finalizers": [janitor.FINALIZER]},
    ],
    ids=["finished", "under way"],
)
async def test_the_marks_of_the_first_release_count_too(lab, janitor_harness, marks):
    w1 = await lab.add("w1", "running")
    await lab.start()
    manifest = request(TerminateNode, "t", force=True)
    manifest["metadata"] |= marks
    await lab.apply(manifest)
    assert (await janitor_harness.outcome(TerminateNode, "t"))[0] == "RestoredFromBackup"
    assert w1.commands == []
