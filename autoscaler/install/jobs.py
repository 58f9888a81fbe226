"""Makes sure that no Job of an uninstalled operator can switch a machine later."""

from collections.abc import Callable
from contextlib import suppress

from autoscaler.api import keys
from autoscaler.api.claim import Direction
from autoscaler.api.core import Job, Node, Pod
from autoscaler.kube.client import Client
from autoscaler.kube.errors import NotFoundError
from autoscaler.kube.objects import list_of
from autoscaler.policy.power_jobs import pods_of

_OURS = {"labelSelector": f"{keys.JOB_APP}={keys.APP}"}
_TYPES = (*Direction, "gpu-reset")


def is_waiting(job: Job, pods: list[Pod]) -> bool:
    """Whether the Job has yet to start its command."""
    return not job.verdict and all(pod.status.phase == "Pending" for pod in pods_of(job, pods))


def can_switch(pod: Pod, reporting_nodes: set[str]) -> bool:
    """Whether this is a power pod whose command runs, or may be starting at this moment."""
    if pod.finished or pod.labels.get(keys.JOB_TYPE) not in tuple(Direction):
        return False
    # A deleted pod stays for as long as its kubelet is away, and that kubelet never starts it.
    withdrawn = pod.deleting and pod.status.phase == "Pending"
    return not withdrawn or pod.spec.node_name in reporting_nodes


async def withdraw(client: Client, namespace: str, say: Callable[[str], None]) -> list[Job | Pod]:
    """Delete the Jobs and pods that have not started, and return all that must be checked again.

    A command that already runs is left to end, as half a button press is worse than a whole one.
    """
    jobs = await list_of(client, Job, namespace, _OURS)
    pods = await list_of(client, Pod, namespace, _OURS)
    waiting: list[Job | Pod] = [job for job in jobs if is_waiting(job, pods)]
    waiting += [pod for pod in pods if pod.status.phase == "Pending" and not pod.deleting]
    waiting = [obj for obj in waiting if obj.labels.get(keys.JOB_TYPE) in _TYPES]
    for obj in waiting:
        options = {"preconditions": {"uid": obj.metadata.uid}, "propagationPolicy": "Background"}
        with suppress(NotFoundError):
            await client.delete(obj.path(), options)
            if isinstance(obj, Job):
                say(f"deleted Job {obj.name}, which had not started")
    reporting = {node.name for node in await list_of(client, Node) if node.reporting}
    return [*waiting, *(pod for pod in pods if pod not in waiting and can_switch(pod, reporting))]
