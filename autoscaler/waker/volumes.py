"""Where a pod's volumes can be. They are read when a pod needs it, and never watched."""

from contextlib import suppress

from autoscaler.api.scheduling import NodeSelector, PendingPod, PersistentVolume, VolumeClaim
from autoscaler.kube.client import Client
from autoscaler.kube.errors import NotFoundError
from autoscaler.waker.policy.fit import PodRequirements


async def read_requirements(client: Client, pod: PendingPod) -> PodRequirements:
    volumes: dict[str, NodeSelector] = {}
    for name in pod.volume_claims:
        with suppress(NotFoundError):
            raw = await client.get(VolumeClaim.resource.path(pod.metadata.namespace, name))
            if bound := VolumeClaim.model_validate(raw).spec.volume_name:
                raw = await client.get(PersistentVolume.resource.path(name=bound))
                if required := PersistentVolume.model_validate(raw).spec.node_affinity.required:
                    volumes[name] = required
    return PodRequirements(pod, volumes)
