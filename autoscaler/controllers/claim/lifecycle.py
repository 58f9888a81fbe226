"""The life of a machine, one module for each stage.

idle -> launch -> boot -> gate -> service -> release -> finish, with failure beside boot.

A reboot is two claims: one is released by its `stop`, and its finish makes the next.
"""

from collections.abc import Awaitable, Callable

from autoscaler.api.claim import Claim, ClaimPhase
from autoscaler.api.reasons import Reason
from autoscaler.controllers.claim import boot, finish, gate, idle, launch, power, release, service
from autoscaler.controllers.machine import Machine
from autoscaler.policy import claims
from autoscaler.policy.conditions import Why

Stage = Callable[[Machine, Claim], Awaitable[None]]


async def advance(m: Machine) -> None:
    """Take the machine as far as it can go without waiting."""
    await _settle_bystanders(m)
    seen: set[tuple[str, Stage]] = set()
    while True:
        if m.view.acting_claim is None:
            await idle.run(m)
        claim = m.view.acting_claim
        if claim is None or (claim.name, stage := _stage_of(claim)) in seen:
            break
        seen.add((claim.name, stage))
        await stage(m, await m.lock(claim) if claim.live else claim)
    await _settle_bystanders(m)
    await power.clear_stranded_pods(m)
    await power.expire_jobs(m)


def _stage_of(claim: Claim) -> Stage:
    if claim.final:
        return finish.run
    if not claim.live:
        return release.run
    if claim.phase is ClaimPhase.PENDING:
        return launch.run
    if claim.phase is ClaimPhase.READY:
        return service.run
    return gate.run if claim.state.returned_at else boot.run


async def _settle_bystanders(m: Machine) -> None:
    """Deal with every claim but the acting one. None of this touches the machine."""
    for name in [claim.name for claim in m.view.claims]:
        if not (acting := m.view.acting_claim) or acting.name != name:
            await _settle(m, name)


async def _settle(m: Machine, name: str) -> None:
    claim, live, leaving = m.claim(name), m.view.live_claim, m.view.leaving_claim
    if live and leaving and live.name == name:
        why = Why(Reason.SLOT_BUSY, f"waiting for claim {leaving.name} to be done with the machine")
        await m.report(await m.lock(claim), why)
        return
    if live and claim.live:
        why = Why(Reason.SUPERSEDED, f"the slot already has the live claim {live.name}")
        # It gets its owner all the same, so that it goes when the slot does.
        await m.end(await m.lock(claim), ClaimPhase.FAILED, why)
    elif (claim.locks or claim.stop) and not claim.final:
        why = Why(Reason.CANCELLED, "deleted before anything was done to the machine")
        await m.end(claim, ClaimPhase.COMPLETED, why)

    claim = m.claim(name)
    if claim.locks:
        await m.unlock(claim)
    elif claim.terminated:
        if m.view.up:
            await m.cluster.delete(claim)
    elif not claim.deleting and m.has_come(claims.expiry(claim, m.now)):
        await m.cluster.delete(claim)
