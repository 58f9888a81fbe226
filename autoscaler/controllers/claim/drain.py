"""Evict the pods that are left on a node before its shutdown.

cluster-autoscaler drains a node before it asks for a shutdown, but a person who deletes a claim
does not.
"""

from datetime import timedelta

from autoscaler.api.core import Pod
from autoscaler.controllers.context import SlotContext
from autoscaler.kube.errors import ApiError, NotFoundError

# Nothing that we watch tells us when a disruption budget has room again.
_RETRY = timedelta(seconds=5)
_MOST_NAMES = 3


async def run(ctx: SlotContext, force: bool = False) -> str | None:
    """Evict the node's workload pods. Return what the drain still waits for, or None.

    That includes the volumes of the pods that have gone. With `force` nothing is evicted, and only
    other machines' power pods are waited for.
    """
    waits = []
    for pod in ctx.cluster.pods_by_node[ctx.node_name]:
        if pod.is_workload and (wait := await _evict(ctx, pod, force)):
            waits.append(f"pod {pod.metadata.namespace}/{pod.name} {wait}")
    if not (waits or force) and ctx.view.node and ctx.view.reporting:
        waits = [f"volume {name} is still attached" for name in ctx.view.node.volumes]
    more = f"; and {len(waits) - _MOST_NAMES} more" if len(waits) > _MOST_NAMES else ""
    return "; ".join(sorted(waits)[:_MOST_NAMES]) + more or None


async def _evict(ctx: SlotContext, pod: Pod, force: bool) -> str | None:
    """Evict the pod if we may. Return why it holds up the drain, or None if it does not."""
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
