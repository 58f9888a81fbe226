"""A slot with no claim: a machine that runs is adopted, and one that does not is parked."""

from autoscaler.api.claim import Call, Direction
from autoscaler.api.reasons import Reason
from autoscaler.controllers import node
from autoscaler.controllers.claim import power
from autoscaler.controllers.machine import Machine
from autoscaler.policy import marks
from autoscaler.policy.conditions import Why


async def run(m: Machine) -> None:
    if await unfinished_shutdown(m):
        return
    if m.view.up:
        await m.new_claim(Call.ADOPT)
        return
    await node.park(m)
    if m.view.owed_a_wake:
        await m.new_claim(Call.HOLD)


async def unfinished_shutdown(m: Machine) -> Why | None:
    """Wait out a shutdown whose claim has gone, until the machine is clearly on or off."""
    view = m.view
    if job := view.active_job(Direction.SHUTDOWN):
        await power.withdraw_waiting_shutdowns(m)
        return Why(Reason.WAITING_FOR_POWER_OFF, f"the shutdown pod of Job {job} can still run")
    if view.node is None or view.stopping_since is None:
        return None
    if silent_since := view.node.silent_since:
        clear = max(silent_since, view.stopping_since) + view.settings.power_off_settle
    else:
        ends = [
            job.verdict.last_transition_time
            for job in view.jobs_for(Direction.SHUTDOWN)
            if job.verdict
        ]
        clear = max(filter(None, (view.stopping_since, *ends))) + view.settings.shutdown_timeout
    if not m.has_come(clear):
        return Why(Reason.WAITING_FOR_POWER_OFF, "the machine was told to stop, and may yet do so")
    await m.edit_node(marks.forget_stop(view.node))
    return None
