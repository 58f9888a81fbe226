import asyncio
import sys
from datetime import timedelta

from autoscaler.api.claim import Claim
from autoscaler.api.core import Node
from autoscaler.api.scalars import format_time
from tests.chaos import faults
from tests.chaos.invariants import now
from tests.chaos.storm import Storm
from tests.neighbours import labelled_pod

# It takes silence for off, releases w0 when that goes silent, never counts w3 as lost, opens the
# gate with no labels, and never lets a Job expire.
BROKEN_ON_PURPOSE = """
from unittest.mock import patch
from autoscaler.cli import main
from autoscaler.controllers import node
from autoscaler.controllers.claim import job_cleanup
from autoscaler.controllers.claim import in_service
from autoscaler.policy import evidence, readiness_gate

run = in_service.run

async def hasty(ctx, claim):
    if ctx.view.reporting or ctx.node_name == "w2":
        await run(ctx, claim)
    elif ctx.node_name == "w0":
        await ctx.cluster.delete(claim)

async def nothing(*_):
    pass

# patch.object refuses a name that does not exist.
patch.object(in_service, "run", hasty).start()
patch.object(node, "_write_declaration", nothing).start()
patch.object(job_cleanup, "expire_jobs", nothing).start()
patch.object(evidence, "may_switch_off_silent", lambda *_, **__: True).start()
patch.object(readiness_gate, "blocker", lambda *_: None).start()
main()
"""


async def test_the_invariants_hold_in_a_short_storm():
    async with Storm.open(seed=7, slots=4) as storm:
        await storm.rage(cycles=8, count=25, pause=1.5, seconds=300)
        assert await storm.calm() == []


async def test_the_checker_catches_an_operator_that_is_broken_on_purpose():
    command = [sys.executable, "-c", BROKEN_ON_PURPOSE]
    async with Storm.open(seed=7, slots=4, command=command) as storm:
        lab, checker = storm.lab, storm.checker
        for name in ("w0", "w2", "w3"):
            await faults.press_button(storm, name)
        await lab.in_service("w0", "w2", "w3")
        await storm.give_work("w2")
        await lab.runs("work-w2")
        # A power pod would be stranded on one of the machines that are about to go silent.
        await lab.kubectl("taint", "node", "w0", "w2", "w3", "no-power-pods:NoSchedule")

        lab.machines["w1"].switch_on(other_system=True)
        await faults.partition(storm, "w2")
        await faults.crash_machine(storm, "w0")
        lab.machines["w3"].kubelet.connected = False
        await lab.sees(Node, "w3", lambda node: not node.reporting, "silence")
        await asyncio.sleep(3)
        await storm.release_by_hand(await lab.live_claim("w3"))
        await lab.wake("w1", deadlineAt=format_time(now() + timedelta(hours=1)))
        await lab.says("w1", "WaitingForKubelet")
        await lab.patch(Claim, "wake-w1", {"spec": {"deadlineAt": format_time(now())}})
        await lab.until(
            lambda: all("soft" in lab.machines[name].commands for name in storm.group_of),
            "the shutdowns",
            150,
        )
        await lab.asleep("w0")

        checker.judge_shutdowns()
        (job,) = (job for job in checker.jobs if job.name.startswith("w0-"))
        assert sorted(checker.violations) == [
            f"invariant 1: {job.name} follows from no release and no deadline",
            "invariant 1: w1 was told to stop, though it was on before it was woken",
            "invariant 1: w2 was told to stop while it ran ['work-w2']",
            "invariant 1: w2 was told to stop, though it was on before it was woken",
            "invariant 1: w3 was told to stop after its kubelet had gone silent",
            *(f"invariant 2: w{n} was schedulable without its labels" for n in (0, 2, 3)),
        ]
        assert f"Job {job.name} is left" in await checker.unsettled()

        labels = {"app": "homelab-autoscaler", "node": "w1"}
        await lab.apply(*(labelled_pod(name, labels, schedulerName="none") for name in "ab"))
        await lab.until(
            lambda: "invariant 3: at once: ['a', 'b']" in checker.violations, "the twins"
        )
