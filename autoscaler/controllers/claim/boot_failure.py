"""A boot that fails."""

from contextlib import suppress
from datetime import datetime

from autoscaler.api import keys
from autoscaler.api.claim import Call, Claim, ClaimPhase, Direction, PowerRun, Request
from autoscaler.api.reasons import Reason
from autoscaler.api.scalars import format_time
from autoscaler.controllers.claim import consent, power
from autoscaler.controllers.machine import Machine
from autoscaler.kube.errors import ConflictError
from autoscaler.policy import jobs, marks
from autoscaler.policy.conditions import Why


async def startup_failed(m: Machine, claim: Claim, ended: PowerRun) -> None:
    """Nothing is powered off, as the command may have got through."""
    heir = await _move_request(m, claim) if claim.call == Call.INCREASE_SIZE else None
    moved = f"; claim {heir} takes over" if heir else ""
    why = Why(Reason.STARTUP_FAILED, jobs.told(Direction.STARTUP, ended) + moved)
    await m.end(claim, ClaimPhase.FAILED, why, replaced_by=heir)


async def _move_request(m: Machine, claim: Claim) -> str | None:
    """Wake another slot first, so that cluster-autoscaler never sees its target dip."""
    cluster = m.cluster
    mark = {keys.REPLACES: claim.metadata.uid or ""}
    for other in cluster.claims:
        if mark.items() <= other.annotations.items():
            return other.name
    request = Request(call=Call.INCREASE_SIZE, delta=1)
    for view in cluster.pool(m.view.slot.group).free:
        with suppress(ConflictError):
            if (fresh := cluster.view(view.slot)).free:
                return (await cluster.claim(fresh, request, annotations=mark)).name
    return None


async def timed_out(m: Machine, claim: Claim, deadline: datetime) -> None:
    startup = power.startup_now(m, claim)
    message = f"the kubelet of {m.node_name} was not back by {format_time(deadline)}"
    if startup:
        message += f"; {jobs.told(Direction.STARTUP, startup)}"
    await m.end(claim, ClaimPhase.FAILED, Why(Reason.BOOT_TIMEOUT, message), startup=startup)


async def power_down(m: Machine, claim: Claim) -> bool:
    """Run the shutdown pod once after a missed deadline. Returns whether that is over."""
    shutdown = claim.state.shutdown
    if shutdown is None or not power.has_job(m, shutdown):
        await m.reread_node()
        if consent.objection(m, claim, Direction.SHUTDOWN):
            return True
        # A machine that was on before we asked is not ours to switch off.
        startup = claim.state.startup
        if not jobs.may_have_run(startup) or (startup and startup.found_on):
            await power.make_way(m)
            return True
    if shutdown is None:
        claim = await power.request(m, claim, Direction.SHUTDOWN)
    if m.view.node:
        await m.edit_node(marks.close(m.view.node, m.view.foreign_cordon))
    _, result = await power.shut_down(m, claim)
    return result is not None
