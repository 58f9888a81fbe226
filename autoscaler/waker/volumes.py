"""Reads which nodes can reach a pod's volumes. Volumes are read on demand, and never watched."""

from contextlib import suppress

from autoscaler.api.scheduling import NodeSelector, PendingPod, PersistentVolume, VolumeClaim
from autoscaler.kube.client import Client
from autoscaler.kube.errors import NotFoundError
from autoscaler.waker.policy.fit import PodRequirements


async def read_requirements(client: Client, pod: PendingPod) -> PodRequirements:
    """Return the pod together with the node affinity of each of its bound volumes."""
    volumes: dict[str, NodeSelector] = {}
    for name in pod.volume_claims:
        with suppress(NotFoundError):
            raw = await client.get(VolumeClaim.resource.path(pod.metadata.namespace, name))
            if volume_name := VolumeClaim.model_validate(raw).spec.volume_name:
                raw = await client.get(PersistentVolume.resource.path(name=volume_name))
                if required := PersistentVolume.model_validate(raw).spec.node_affinity.required:
                    volumes[name] = required
    return PodRequirements(pod, volumes)
