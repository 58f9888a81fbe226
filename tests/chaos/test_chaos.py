import sys

from tests.chaos import faults
from tests.chaos.storm import Storm
from tests.neighbours import labelled_pod

# It shuts down what goes silent, opens the gate with no labels, and never lets a Job expire.
BROKEN_ON_PURPOSE = """
from unittest.mock import patch
from autoscaler.cli import main
from autoscaler.controllers import node
from autoscaler.controllers.claim import power_jobs
from autoscaler.controllers.claim import in_service
from autoscaler.policy import readiness_gate

run = in_service.run

async def hasty(ctx, claim):
    await (run(ctx, claim) if ctx.view.reporting else ctx.cluster.delete(claim))

async def nothing(*_):
    pass

# patch.object refuses a name that does not exist.
patch.object(in_service, "run", hasty).start()
patch.object(node, "_write_declaration", nothing).start()
patch.object(power_jobs, "expire_jobs", nothing).start()
patch.object(readiness_gate, "blocker", lambda *_: None).start()
main()
"""


async def test_the_invariants_hold_in_a_short_storm():
    async with Storm.open(seed=7, slots=4) as storm:
        await storm.rage(cycles=8, count=25, pause=1.5, seconds=300)
        assert await storm.calm() == []


async def test_the_checker_catches_an_operator_that_is_broken_on_purpose():
    command = [sys.executable, "-c", BROKEN_ON_PURPOSE]
    async with Storm.open(seed=7, slots=3, command=command) as storm:
        lab, checker = storm.lab, storm.checker
        await faults.press_button(storm, "w0")
        await lab.in_service("w0")
        await faults.crash_machine(storm, "w0")
        await lab.until(lab.commands, "the shutdown")
        await lab.asleep("w0")
        checker.judge_shutdowns()
        first, second = sorted(checker.violations)
        assert first.endswith("follows from no release and no deadline")
        assert second == "invariant 2: w0 was schedulable without its labels"
        (job,) = checker.jobs
        assert f"Job {job.name} is left" in await checker.unsettled()

        labels = {"app": "homelab-autoscaler", "node": "w1"}
        await lab.apply(*(labelled_pod(name, labels, schedulerName="none") for name in "ab"))
        await lab.until(
            lambda: "invariant 3: at once: ['a', 'b']" in checker.violations, "the twins"
        )
