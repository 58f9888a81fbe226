"""A final claim: do what its end calls for, and only then free the slot."""

from dataclasses import replace

from autoscaler.api import keys
from autoscaler.api.claim import Call, Claim
from autoscaler.api.group import NodeObject
from autoscaler.api.reasons import Reason
from autoscaler.controllers import events, node
from autoscaler.controllers.claim import failure
from autoscaler.controllers.machine import Machine
from autoscaler.policy import claims, marks


async def run(m: Machine, claim: Claim) -> None:
    await m.write_status()
    reason = claim.state.reason
    if reason == Reason.BOOT_TIMEOUT and not await failure.power_down(m, claim):
        return

    if not m.view.reporting:
        await node.park(m)
    elif m.view.node:
        await m.edit_node(marks.forget_stop(m.view.node))

    if claim.rebooting:
        await _start_again(m, claim)
    elif reason == Reason.POWERED_OFF:
        await _delete_node(m, claim)
    elif reason == Reason.SHUTDOWN_REFUSED:
        await _resume(m, claim)
    elif reason == Reason.MACHINE_GONE:
        await _wake_again(m, claim)
    await m.unlock(m.claim(claim.name))


async def _start_again(m: Machine, claim: Claim) -> None:
    """The heir is there before this claim lets go, so the target never dips."""
    kept = {key: value for key, value in claim.annotations.items() if key == keys.CAUSE}
    mark = {keys.REBOOT_OF: claim.rebooted_boot or ""}
    if heir := m.view.live_claim:
        if not mark.items() <= heir.annotations.items():  # someone made it meanwhile
            heir = await m.lock(heir)
            wanted = heir.with_metadata(annotations=heir.annotations | mark)
            await m.amend(heir, wanted.but(spec=heir.spec.but(request=claim.spec.request)))
    elif claim.stop:
        await m.new_claim(
            claim.call or Call.REBOOT,
            hold_until=claim.spec.hold_until,
            annotations=kept | mark,
            by=claim.stop.by,
        )


async def _delete_node(m: Machine, claim: Claim) -> None:
    view, stop = m.view, claim.stop
    # Someone else's cordon would be lost with the Node.
    keep = view.settings.node_object is NodeObject.KEEP or view.foreign_cordon
    if view.node and not view.reporting and (stop or not keep):
        await m.cluster.delete(view.node, unchanged=True)
        m.view = replace(view, node=None)
        m.announce(events.node_deleted(m.node_name, stop.by if stop else "nodeObject: Delete"))


async def _resume(m: Machine, claim: Claim) -> None:
    if m.view.live_claim is None:
        refusals = m.view.slot.status.refused_shutdowns if m.view.slot.status else 1
        until = m.now + claims.hold_after(refusals)
        if claim.stop:  # nobody has taken back the hold that the claim had
            until = max(until, claim.spec.hold_until or until)
        await m.new_claim(
            Call.SHUTDOWN_REFUSED,
            hold_until=until,
            annotations={keys.CAUSE: claim.message},
        )
    # The hold goes on before the cordon comes off, or cluster-autoscaler asks again at once.
    await node.tend(m)


async def _wake_again(m: Machine, claim: Claim) -> None:
    until = claim.spec.hold_until
    wanted = until is not None and until > m.now and not claim.deleting
    if wanted and m.view.may_wake and m.view.live_claim is None:
        await m.new_claim(Call.HOLD, hold_until=until)
