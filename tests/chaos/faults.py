"""The faults. Each takes the storm and one slot's name, and returns once it has been caused.

One that returns False found no machine to strike, and is not counted.
"""

import asyncio
import time
from contextlib import suppress
from datetime import timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.group import Group
from autoscaler.api.scalars import format_time
from autoscaler.api.slot import Slot
from autoscaler.kube.errors import ApiError
from autoscaler.lab import LabError, manifests, until
from tests.chaos.invariants import DECLARED, now
from tests.neighbours import labelled_pod

# Each restart of the operator puts every deadline off, so one can take long to pass.
_LONGEST_ABSENCE_SECONDS = 150
_WAKE_TIME = timedelta(seconds=10)


async def kill_operator(storm, name):
    await storm.lab.operator.process.kill()
    await storm.lab.operator.start(wait=False)


async def cut_connections(storm, name):
    storm.relay.cut()


async def api_unreachable(storm, name):
    storm.relay.refusing = True
    storm.relay.cut()
    await asyncio.sleep(storm.random.uniform(1, 3))
    storm.relay.refusing = False


async def api_hangs(storm, name):
    storm.relay.hanging = True
    await asyncio.sleep(storm.random.uniform(1, 3))
    storm.relay.hanging = False
    storm.relay.cut()


async def restart_api_server(storm, name):
    """This also expires every watch."""
    await storm.lab.site.plane.api_server.kill()
    await storm.lab.site.plane.start_api_server()


async def crash_machine(storm, name):
    storm.lab.machines[name].cut_power()


async def power_cut(storm, name):
    for machine in storm.lab.machines.values():
        machine.cut_power()
    storm.lab.machines["control-plane"].switch_on()


async def press_button(storm, name):
    storm.lab.machines[name].switch_on()


async def partition(storm, name):
    """Cut off a machine that runs a pod, until it is lost and a wake of it has failed."""
    machine = await _pick(storm, name, lambda m: m.kubelet and m.kubelet.workloads)
    if machine is None:
        return False
    link = storm.links[machine.name]
    link.refusing = True
    link.cut()
    _wake_in_vain(storm, machine, lambda: setattr(link, "refusing", False))
    return True


async def boot_other_system(storm, name):
    """A person uses a sleeping machine without its kubelet, until a wake of it has failed."""

    def sleeps(machine):
        claims = (c for c in storm.checker.claims if c.slot_name == machine.name)
        return not (machine.powered or any(c.live or c.has_finalizer for c in claims))

    if (machine := await _pick(storm, name, sleeps)) is None:
        return False
    machine.switch_on(other_system=True)
    began = machine.on_since
    _wake_in_vain(storm, machine, lambda: machine.on_since == began and machine.cut_power())
    return True


async def _pick(storm, name, suits):
    """Wait a little for a machine that suits and is not absent. `name` is tried first."""
    machines = [storm.lab.machines[n] for n in (name, *storm.group_of)]

    def first():
        return next((m for m in machines if m.name not in storm.absent and suits(m)), None)

    with suppress(LabError):
        return await until(first, "a machine to strike", 10)
    return None


def _wake_in_vain(storm, machine, undo):
    """Keep waking a machine that is on and absent until a wake has timed out, and then `undo`."""
    name, on_since, began = machine.name, machine.on_since, now()
    storm.absent.add(name)

    async def keep_waking():
        deadline = time.monotonic() + _LONGEST_ABSENCE_SECONDS
        while machine.powered and machine.on_since == on_since and time.monotonic() < deadline:
            claims = [c for c in storm.checker.claims if c.slot_name == name]
            missed = (c for c in claims if c.state.reason == "BootTimeout" and not c.has_finalizer)
            if any(c.state.finished_at > began for c in missed):
                storm.wakes_in_vain += 1
                break
            if not any(c.live or c.has_finalizer for c in claims):
                soon = format_time(now() + _WAKE_TIME)
                claim = manifests.claim(f"{name}-vain-{time.time_ns():x}", name, deadlineAt=soon)
                with suppress(ApiError):
                    await storm.lab.apply(claim)
            await asyncio.sleep(1)
        undo()
        storm.absent.discard(name)

    # A Job's creation time is in whole seconds, and must be seen to come after the fault.
    storm.later(1, keep_waking)


async def ignore_soft_off(storm, name):
    storm.lab.machines[name].hardware.soft_offs_to_ignore += storm.random.choice((1, 3))


async def stick_in_firmware(storm, name):
    hardware = storm.lab.machines[name].hardware
    hardware.boots = False
    storm.later(10, lambda: setattr(hardware, "boots", True))


async def delete_jobs(storm, name):
    # A Job that nobody saw could not be held against the operator.
    for job in storm.checker.jobs:
        if not job.verdict or job.labels[keys.JOB_SLOT] == name:
            storm.checker.deleted_jobs.add(job.name)
            await storm.lab.delete(Job, job.name, propagationPolicy="Background")


async def delete_claims(storm, name):
    for claim in await storm.lab.all(Claim):
        if claim.slot_name == name:
            await storm.release_by_hand(claim)


async def delete_node(storm, name):
    await storm.lab.delete(Node, name)


async def delete_slot(storm, name):
    policy = storm.random.choice(("Foreground", "Background"))
    await storm.lab.delete(Slot, name, propagationPolicy=policy)


async def delete_group(storm, name):
    await storm.lab.delete(Group, storm.group_of[name])


async def conflicting_writes(storm, name):
    for count in range(30):
        patch = {"metadata": {"annotations": {"noise": str(count)}}}
        claims = [(Claim, c.name) for c in storm.checker.claims if c.slot_name == name]
        for kind, target in ((Slot, name), (Node, name), *claims):
            await storm.lab.patch(kind, target, patch)


async def label_drift(storm, name):
    await storm.lab.patch(Node, name, {"metadata": {"labels": dict.fromkeys(DECLARED)}})


async def guard_appears(storm, name):
    if (spans := storm.checker.guarded[name]) and spans[-1][1] is None:
        return
    # Unscheduled, so that nothing evicts it behind the checker's back.
    pinned = {"nodeSelector": {keys.HOSTNAME: name}, "schedulerName": "none"}
    await storm.lab.apply(labelled_pod(f"osd-{name}", {"app": "rook-ceph-osd"}, **pinned))
    spans.append(span := [now(), None])

    async def lift():
        span[1] = span[1] or now()
        await storm.lab.delete(Pod, f"osd-{name}")

    storm.later(storm.random.uniform(5, 15), lift)


WEIGHTS = {
    kill_operator: 5,
    cut_connections: 3,
    api_unreachable: 2,
    api_hangs: 2,
    restart_api_server: 0.4,
    crash_machine: 3,
    power_cut: 0.5,
    press_button: 3,
    partition: 1.5,
    boot_other_system: 1.5,
    ignore_soft_off: 3,
    stick_in_firmware: 2,
    delete_jobs: 3,
    delete_claims: 3,
    delete_node: 2,
    delete_slot: 3,
    delete_group: 2,
    conflicting_writes: 3,
    label_drift: 3,
    guard_appears: 4,
}
