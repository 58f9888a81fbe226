"""A backup is restored, with new uids and no status, and the claims and Jobs before the slots."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from autoscaler.api.claim import Claim
from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.group import Group
from autoscaler.api.scalars import format_time
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests
from tests.manifests import script

KINDS = (Claim, Job, Group, Slot)


async def back_up(lab, kind, keep_owners):
    """Return the objects as a restore makes them again."""
    objects = json.loads(await lab.kubectl("get", kind.resource.full_name, "-o", "json"))["items"]
    kept = ["name", "labels", "annotations", "finalizers"] + ["ownerReferences"] * keep_owners
    for manifest in objects:
        del manifest["status"]
        manifest["metadata"] = {k: v for k, v in manifest["metadata"].items() if k in kept}
        if kind is Job:  # The API server refuses a Job that selects by another's uid.
            del manifest["spec"]["selector"]
            labels = manifest["spec"]["template"]["metadata"]["labels"]
            del labels["controller-uid"], labels["batch.kubernetes.io/controller-uid"]
    return objects


async def lose_everything(lab):
    for claim in await lab.all(Claim):
        await lab.patch(Claim, claim.name, {"metadata": {"finalizers": None}})
    for kind in (*KINDS, Pod):
        path = kind.resource.path(lab.namespace)
        await lab.client.delete(path, {"propagationPolicy": "Background"})
        await lab.equals(lambda kind=kind: lab.all(kind), [])


async def restore(lab, kind, objects):
    for manifest in objects:
        await lab.client.create(kind.resource.path(lab.namespace), manifest)


@pytest.mark.parametrize("keep_owners", [False, True], ids=["as Velero", "as kubectl get"])
async def test_after_a_restore_what_was_over_stays_over_and_a_hold_stands(lab, keep_owners):
    busy = await lab.add("busy", "running")
    held = await lab.add("held", "running")
    await lab.add("failed", startupPodSpec=script("exit 1"))
    await lab.start()
    until = format_time(datetime.now(UTC) + timedelta(hours=1))
    await lab.patch(Claim, "held-1", {"spec": {"holdUntil": until}})
    await lab.wake("failed")
    await lab.release("busy")
    await lab.asleep("busy")
    await lab.wake("busy")
    await lab.in_service("busy")
    await lab.sees(Claim, "wake-failed", lambda claim: claim.final and not claim.has_finalizer)
    for job in await lab.all(Job):
        await lab.sees(Job, job.name, lambda latest: latest.spec.ttl_seconds_after_finished)

    backup = {kind: await back_up(lab, kind, keep_owners) for kind in KINDS}
    assert len(backup[Job]) == 3
    await lab.operator.process.stop()
    held.cut_power()
    await lose_everything(lab)
    await lab.sees(Node, "held", lambda node: not node.reporting, "silence")
    await lab.operator.start()
    await lab.site.register_webhooks()
    await lab.apply(manifests.workload("work", nodeName="busy"))

    await restore(lab, Claim, backup[Claim])
    await restore(lab, Job, backup[Job])

    async def seen_by_the_job_controller():
        jobs = (await lab.client.get(Job.resource.path(lab.namespace)))["items"]
        return all(job["status"].get("conditions") for job in jobs)

    await lab.until(seen_by_the_job_controller, "the Job controller to see the restored Jobs")
    assert [pod.name for pod in await lab.all(Pod)] == ["work"]
    await restore(lab, Group, backup[Group])
    await restore(lab, Slot, backup[Slot])

    await lab.in_service("held", "busy")
    await lab.asleep("failed")
    claim = await lab.live_claim("held")
    assert (claim.name, format_time(claim.spec.hold_until)) == ("held-1", until)
    assert lab.commands() == {"busy": ["soft", "on"], "held": ["on"]}
    assert busy.kubelet.workloads == {"work"}

    async def slots_with_jobs():
        return [job.labels["node"] for job in await lab.all(Job)]

    await lab.equals(slots_with_jobs, ["held"])
