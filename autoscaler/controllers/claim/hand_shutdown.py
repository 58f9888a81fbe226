"""A shutdown that we did not ask for, and that announced itself. It counts as sleep."""

from autoscaler.api.claim import Claim, ClaimPhase
from autoscaler.api.reasons import Reason
from autoscaler.controllers.claim import look, unclaimed
from autoscaler.controllers.context import SlotContext
from autoscaler.policy import announcements
from autoscaler.policy.conditions import StatusReason


async def ends_claim(ctx: SlotContext, claim: Claim, in_service: bool = False) -> bool:
    """End the claim if its machine has announced a shutdown, and return whether it has."""
    view = ctx.view
    if view.node is None or not announcements.ends_the_claim(view.node, in_service):
        return False
    if view.is_being_rebooted:
        return False
    await ctx.edit_node(announcements.expect_silence(view.node, view.foreign_cordon, ctx.now))
    message = f"node {ctx.node_name} announced a shutdown that the operator had not asked for"
    await ctx.end(claim, ClaimPhase.COMPLETED, StatusReason(Reason.SHUT_DOWN_BY_HAND, message))
    return True


async def is_over(ctx: SlotContext, claim: Claim) -> bool:
    """Wait until the machine is silent or back, read its state once, and return whether done."""
    if wait := await unclaimed.unfinished_shutdown(ctx):
        await ctx.report(claim, wait)
        return False
    # A wake that is waiting reads the state itself.
    if ctx.view.reporting or ctx.view.live_claim or not (run := await look.follow(ctx, claim)):
        return True
    await ctx.report(claim, look.waiting(run), look=run)
    return run.ended_at is not None
