"""Checks, before a drain, that the machine could be woken again. Nothing sleeps that cannot."""

from autoscaler.api.claim import Action, Claim, Direction
from autoscaler.api.config import ALL_GUARDS
from autoscaler.api.core import Pod
from autoscaler.api.power import Driver
from autoscaler.controllers.claim import power_jobs
from autoscaler.controllers.context import SlotContext
from autoscaler.kube.errors import ApiError
from autoscaler.policy import guards, power_drivers
from autoscaler.policy import power_jobs as job_policy
from autoscaler.state import lockout

# The API server answers so when an admission webhook that it must ask is down.
_INTERNAL_ERROR = 500


async def obstacle(ctx: SlotContext, claim: Claim) -> str | None:
    """Return why the machine, or a sleeper that depends on it, could not be woken, or None."""
    stays_off = claim.stop is not None and claim.stop.action is Action.TERMINATE
    if stays_off or (not claim.stop and ALL_GUARDS in guards.overrides(claim.annotations)):
        return None
    return lockout.why_no_host(ctx.cluster, ctx.view) or await _refusal(ctx, claim)


async def _refusal(ctx: SlotContext, claim: Claim) -> str | None:
    """Return why the API server would refuse the startup pod, as a dry run shows, or None."""
    slot = ctx.view.slot
    if (driver := power_drivers.chosen(slot.spec, Direction.STARTUP)) is Driver.MANUAL:
        return None
    run = job_policy.new_run(claim, Direction.STARTUP).but(driver=driver)
    pod = job_policy.trial_pod(slot, claim, power_jobs.pod_of(ctx, Direction.STARTUP, run))
    path = Pod.resource.path(ctx.cluster.namespace)
    try:
        await ctx.cluster.client.request("POST", path, pod, {"dryRun": "All"})
    except ApiError as error:
        if not (error.rejected or error.status == _INTERNAL_ERROR):
            raise
        refusal = job_policy.creation_fault(
            power_jobs.redact(ctx, Direction.STARTUP, run, str(error))
        )
        return f"it could not be woken again, as its startup pod would be refused: {refusal}"
    return None
