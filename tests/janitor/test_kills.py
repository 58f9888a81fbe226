"""Each controller finishes, and acts once, though the operator is killed at each of its steps."""

import asyncio
import signal
import sys

import pytest

from autoscaler.api.core import Job
from autoscaler.api.janitor import GPUReset, RebootNode, TerminateNode
from autoscaler.lab import manifests
from tests.controllers.test_faults import DIES_AFTER_ONE_WRITE

# The statuses of slots and claims are no step of the janitor's, and that test covers them.
_SPARED = '"/events" not in path and not ("infra." in path and path.endswith("/status"))'
DIES_AT_EACH_STEP = DIES_AFTER_ONE_WRITE.replace('"/events" not in path', _SPARED)


@pytest.mark.parametrize(
    ("kind", "reason", "commands", "jobs", "sizes"),
    [
        (RebootNode, "Succeeded", ["soft", "on"], 2, (0, 1, 1)),
        (TerminateNode, "Succeeded", ["soft"], 1, (0, 0, 0)),
        (GPUReset, "GPUResetSucceeded", [], 1, (0, 1, 1)),
    ],
    ids=["reboot", "terminate", "reset"],
)
async def test_a_kill_at_each_step(lab, janitor_harness, smi, kind, reason, commands, jobs, sizes):
    w1 = await lab.add("w1", "running")
    await janitor_harness.deploy_operands({"nvidia-dcgm": "dcgm"})
    await lab.apply(manifests.workload("web", nodeName="w1"))
    await lab.start()
    await lab.operator.process.kill()
    usual, lab.operator.command = lab.operator.command, [sys.executable, "-c", DIES_AT_EACH_STEP]
    await janitor_harness.ask(kind, "r")

    deaths = []
    ended = asyncio.create_task(lab.until(lambda: finished(lab, kind), "the end", seconds=400))
    while not ended.done():
        await lab.operator.start(wait=False)
        death = asyncio.create_task(lab.operator.process.wait())
        await asyncio.wait([death, ended], return_when=asyncio.FIRST_COMPLETED)
        await lab.operator.process.kill()
        deaths.append(await death)
    await ended
    assert (set(deaths), len(deaths) > 10) == ({-signal.SIGKILL}, True)

    lab.operator.command = usual
    await lab.operator.start()
    assert (await janitor_harness.outcome(kind, "r"))[0] == reason
    assert (w1.commands, len(await lab.all(Job)), await janitor_harness.locks()) == (
        commands,
        jobs,
        {},
    )
    assert (len(smi.resets), await lab.sizes()) == (kind is GPUReset, sizes)
    if kind is not TerminateNode:
        node = await lab.node("w1")
        assert (node.spec.unschedulable, await janitor_harness.deploy_labels()) == (
            False,
            {"dcgm": "true"},
        )


async def finished(lab, kind):
    operation = await lab.get(kind, "r")
    return operation.complete and not operation.metadata.finalizers
