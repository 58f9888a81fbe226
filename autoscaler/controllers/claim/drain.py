"""Evict what is left on a node. cluster-autoscaler has drained already; a person has not."""

from datetime import timedelta

from autoscaler.api.core import Pod
from autoscaler.controllers.context import SlotContext
from autoscaler.kube.errors import ApiError, NotFoundError

# Nothing that we watch tells us when a disruption budget has room again.
_RETRY = timedelta(seconds=5)
_MOST_NAMES = 3


async def run(ctx: SlotContext, force: bool = False) -> str | None:
    """What the drain still waits for, if anything. With `force` nothing is evicted."""
    waits = []
    for pod in ctx.cluster.pods_by_node[ctx.node_name]:
        if pod.is_workload and (wait := await _move(ctx, pod, force)):
            waits.append(f"pod {pod.metadata.namespace}/{pod.name} {wait}")
    more = f"; and {len(waits) - _MOST_NAMES} more" if len(waits) > _MOST_NAMES else ""
    return "; ".join(sorted(waits)[:_MOST_NAMES]) + more or None


async def _move(ctx: SlotContext, pod: Pod, force: bool) -> str | None:
    if pod.deleting and not force:
        # A silent kubelet will never confirm that the pod has ended.
        return "is terminating" if ctx.view.reporting else None
    if ctx.view.reporting and ctx.cluster.slot_name_of(pod):
        return "is switching another machine, and must not be interrupted"
    if force:
        return None
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.metadata.uid}},
    }
    try:
        await ctx.cluster.client.create(pod.path("eviction"), eviction)
    except NotFoundError:
        return None
    except ApiError as error:
        ctx.requeue_after(_RETRY)
        return f"cannot be evicted: {error}"
    return "is terminating"
