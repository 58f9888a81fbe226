"""The life of a machine, one module for each stage.

idle -> launch -> boot -> gate -> service -> release -> finish, with failure beside boot.

A reboot is two claims: one is released by its `stop`, and its finish makes the next.
"""

from collections.abc import Awaitable, Callable

from autoscaler.api.claim import Claim, ClaimPhase
from autoscaler.api.reasons import Reason
from autoscaler.controllers.claim import (
    boot,
    finalize,
    in_service,
    launch,
    power_jobs,
    readiness_gate,
    release,
    unclaimed,
)
from autoscaler.controllers.context import SlotContext
from autoscaler.policy import claims
from autoscaler.policy.conditions import StatusReason

Stage = Callable[[SlotContext, Claim], Awaitable[None]]


async def advance(ctx: SlotContext) -> None:
    """Take the machine as far as it can go without waiting."""
    await _settle_bystanders(ctx)
    seen: set[tuple[str, Stage]] = set()
    while True:
        if ctx.view.acting_claim is None:
            await unclaimed.run(ctx)
        claim = ctx.view.acting_claim
        if claim is None or (claim.name, stage := _stage_of(claim)) in seen:
            break
        seen.add((claim.name, stage))
        await stage(ctx, await ctx.add_finalizer(claim) if claim.live else claim)
    await _settle_bystanders(ctx)
    await power_jobs.clear_stranded_pods(ctx)
    await power_jobs.expire_jobs(ctx)


def _stage_of(claim: Claim) -> Stage:
    if claim.final:
        return finalize.run
    if not claim.live:
        return release.run
    if claim.phase is ClaimPhase.PENDING:
        return launch.run
    if claim.phase is ClaimPhase.READY:
        return in_service.run
    return readiness_gate.run if claim.state.returned_at else boot.run


async def _settle_bystanders(ctx: SlotContext) -> None:
    """Deal with every claim but the acting one. None of this touches the machine."""
    for name in [claim.name for claim in ctx.view.claims]:
        if not (acting := ctx.view.acting_claim) or acting.name != name:
            await _settle(ctx, name)


async def _settle(ctx: SlotContext, name: str) -> None:
    claim, live, leaving = ctx.claim(name), ctx.view.live_claim, ctx.view.leaving_claim
    if live and leaving and live.name == name:
        why = StatusReason(
            Reason.SLOT_BUSY, f"waiting for claim {leaving.name} to be done with the machine"
        )
        await ctx.report(await ctx.add_finalizer(claim), why)
        return
    if live and claim.live:
        why = StatusReason(Reason.SUPERSEDED, f"the slot already has the live claim {live.name}")
        # It gets its owner all the same, so that it goes when the slot does.
        await ctx.end(await ctx.add_finalizer(claim), ClaimPhase.FAILED, why)
    elif (claim.has_finalizer or claim.stop) and not claim.final:
        why = StatusReason(Reason.CANCELLED, "deleted before anything was done to the machine")
        await ctx.end(claim, ClaimPhase.COMPLETED, why)

    claim = ctx.claim(name)
    if claim.has_finalizer:
        await ctx.remove_finalizer(claim)
    elif claim.terminated:
        if ctx.view.up:
            await ctx.cluster.delete(claim)
    elif not claim.deleting:
        expires_at = claims.expiry(claim, ctx.now)
        ctx.requeue_at(expires_at)
        if ctx.deadline_passed(expires_at):
            await ctx.cluster.delete(claim)
