"""The faults of the cluster, and of those who change its objects."""

import asyncio

from autoscaler.api import janitor, keys
from autoscaler.kube.errors import ApiError
from tests.simulator.faults.helpers import api_is_up, changed, listed, pause, skip_if
from tests.simulator.kubernetes import facts
from tests.simulator.table import deleting, key_of, labels_of
from tests.simulator.world import Stall

_NOT_RESTORED = ("uid", "resourceVersion", "creationTimestamp", "generation", "ownerReferences")


async def restart_api_server(world, machine):
    """This also expires every watch."""
    world.api.stop()
    try:
        await pause(world, 3, 300)
    finally:
        world.api.start()


async def restart_control_plane(world, machine):
    """The API server, the operator and cluster-autoscaler go down together."""
    for replica in world.replicas:
        replica.kill()
    try:
        await restart_api_server(world, machine)
    finally:
        for process in (*world.replicas, world.autoscaler):
            process.start()


async def power_cut(world, machine):
    """Every machine but the control plane's loses its power for a while."""
    workers = [machine for machine in world.machines.values() if machine.wiring]
    for worker in workers:
        worker.set_mains(False)
    try:
        await pause(world, 5, 600)
    finally:
        for worker in workers:
            worker.set_mains(True)


def back_up(world):
    """Return our objects as a backup tool restores them, by table, with claims before slots.

    The manual says to leave the Jobs out. Those that it calls harmless are in all the same.
    """
    api = world.api
    requests = (api.table(kind.resource) for kind in (janitor.RebootNode, janitor.TerminateNode))

    def as_restored(obj):
        metadata = {k: v for k, v in obj["metadata"].items() if k not in _NOT_RESTORED}
        return {"metadata": metadata, "spec": obj["spec"]}

    def is_included(obj):
        return not deleting(obj) and (obj["kind"] != "Job" or obj["spec"].get("suspend"))

    return {
        table: [as_restored(obj) for obj in table if is_included(obj)]
        for table in (api.claims, *requests, api.jobs, api.groups, api.slots)
    }


async def restore(world, machine):
    """Our objects are lost, and come back from a backup that was made just before.

    They have new uids and no status. The operator starts before the restore, or after it.
    """
    skip_if(world.judge.restoring)
    backup = back_up(world)
    for replica in world.replicas:
        replica.kill()
    with changed(world.judge, restoring=True):
        await asyncio.sleep(1)
        for table in backup:
            for obj in table:
                table.wipe(obj)
        try:
            await pause(world, 5, 300)
            if world.random.random() < 0.5:
                for replica in world.replicas:
                    replica.start()
            for table, objects in backup.items():
                await pause(world, 0.05, 10)
                await api_is_up(world)
                for obj in objects:
                    world.judge.restore(table, obj)
        finally:
            for replica in world.replicas:
                replica.start()


def _refusal(verb, status, message, applies=lambda obj: True):
    def review(asked, obj):
        if asked == verb and applies(obj):
            raise ApiError(status, message)

    return review


async def refuse_jobs(world, machine):
    with listed(world.api.jobs.admission, _refusal("create", 403, "exceeded quota: jobs")):
        await pause(world, 10, 1200)


async def refuse_power_pods(world, machine):
    refusal = _refusal("create", 403, "violates PodSecurity", facts.is_power_pod)
    with listed(world.api.pods.admission, refusal):
        await pause(world, 10, 1200)


async def refuse_evictions(world, machine):
    message = "Cannot evict pod as it would violate the pod's disruption budget."
    refusal = _refusal("evict", 429, message, lambda pod: pod["spec"]["nodeName"] == machine.name)
    with listed(world.api.pods.admission, refusal):
        await pause(world, 60, 1800)


async def stall_pod(world, machine):
    """The image of one of the slot's next power pods takes long to arrive."""
    seconds = world.random.choice((20, 90, 300, 1200)) * world.random.uniform(0.5, 1.5)
    type_ = world.random.choice((None, "startup", "startup", "shutdown"))
    with listed(world.stalls[machine.name], Stall(seconds, world.random.random() < 0.5, type_)):
        await pause(world, 1800, 3600)


async def delay_pod(world, machine):
    """The slot's next power pod runs for a while before it does anything."""
    with listed(world.delays[machine.name], world.random.uniform(2, 20)):
        await pause(world, 900, 3600)


async def delete_jobs(world, machine):
    jobs = [job for job in world.api.jobs if labels_of(job).get(keys.JOB_SLOT) == machine.name]
    skip_if(not jobs)
    for job in jobs:
        world.api.jobs.delete(key_of(job), {"propagationPolicy": "Background"})


async def delete_claims(world, machine):
    world.release(machine.name, ended_too=True)


async def delete_node(world, machine):
    """The Node is deleted. A person restarts the kubelet later, as it registers only then."""
    skip_if(world.api.nodes.get(machine.name) is None)
    world.api.nodes.delete(("", machine.name))
    try:
        await pause(world, 30, 1800)
    finally:
        machine.kubelet.restart()


async def delete_slot(world, machine):
    slot = world.api.slots.get(machine.name, world.namespace)
    skip_if(slot is None)
    world.judge.machine_was_wanted(machine)
    policy = world.random.choice(("Foreground", "Background"))
    world.api.slots.delete(key_of(slot), {"propagationPolicy": policy})


async def delete_group(world, machine):
    group = world.api.groups.get(world.group_of(machine.name), world.namespace)
    skip_if(group is None)
    world.api.groups.delete(key_of(group))


async def conflicting_writes(world, machine):
    api, name = world.api, machine.name
    for count in range(12):
        claims = [(api.claims, c) for c in api.claims if c["spec"]["slotRef"]["name"] == name]
        targets = [
            (api.nodes, api.nodes.get(name)),
            (api.slots, api.slots.get(name, world.namespace)),
        ]
        table, obj = world.random.choice(targets + claims)
        if obj and api.up:
            table.patch(key_of(obj), {"metadata": {"annotations": {"noise": str(count)}}})
        await pause(world, 0.005, 0.5)


async def label_drift(world, machine):
    skip_if(world.api.nodes.get(machine.name) is None)
    declared = world.git[world.api.slots, machine.name]["spec"].get("nodeLabels", ())
    world.api.nodes.patch(("", machine.name), {"metadata": {"labels": dict.fromkeys(declared)}})


async def guard_appears(world, machine):
    skip_if(machine.name in world.judge.guarded_since)
    # It is never scheduled, so that nothing evicts it behind the judge's back.
    name = f"osd-{machine.name}"
    world.add_pod(name, machine.name, labels={"app": "rook-ceph-osd"}, schedulerName="none")
    world.judge.guarded_since[machine.name] = world.loop.now
    try:
        await pause(world, 10, 1200)
    finally:
        del world.judge.guarded_since[machine.name]
        world.delete_pod(name)


async def janitor_reboots(world, machine):
    world.order("RebootNode", machine.name, force=world.random.random() < 0.4)


async def janitor_terminates(world, machine):
    # A kubelet that resumes does not register again, so its Node must not be deleted.
    skip_if("suspend" in machine.wiring)
    world.order("TerminateNode", machine.name, force=world.random.random() < 0.4)


WEIGHTS = {
    restart_api_server: 0.5,
    restart_control_plane: 0.5,
    power_cut: 0.3,
    restore: 0.7,
    refuse_jobs: 0.7,
    refuse_power_pods: 0.5,
    delete_group: 0.7,
}
WEIGHTS_FOR_ONE_MACHINE = {
    refuse_evictions: 1,
    stall_pod: 6,
    delay_pod: 2,
    delete_jobs: 3,
    delete_claims: 3,
    delete_node: 1,
    delete_slot: 1.5,
    conflicting_writes: 2,
    label_drift: 2,
    guard_appears: 2,
    janitor_reboots: 1.5,
    janitor_terminates: 1,
}
