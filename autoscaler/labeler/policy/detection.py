"""The labels that say what software a node runs: DCGM, the NVIDIA driver, and Kata."""

from collections.abc import Sequence

from autoscaler.api import labeler
from autoscaler.api.config import Config
from autoscaler.api.core import Node, Pod
from autoscaler.api.labeler import LabelerSettings

_DCGM_VERSIONS = {"4.x": "dcgm:4.", "3.x": "dcgm:3."}  # the newest first
_TRUTHY = ("true", "enabled", "1", "yes")


def _among(pod: Pod, key: str, values: str) -> bool:
    found = pod.labels.get(key, "")
    return bool(found) and found in map(str.strip, values.split(","))


def _is_dcgm(pod: Pod, settings: LabelerSettings) -> bool:
    return _among(pod, "app", settings.dcgm_app_label)


def _is_driver(pod: Pod, settings: LabelerSettings) -> bool:
    return (
        _among(pod, "app", settings.driver_app_label)
        or _among(pod, "k8s-app", settings.gke_installer_app_label)
        or _among(pod, "app.kubernetes.io/component", "nvidia-driver")
    )


def matters(pod: Pod, settings: LabelerSettings) -> bool:
    return _is_dcgm(pod, settings) or _is_driver(pod, settings)


def opted_out(node: Node) -> bool:
    return node.labels.get(labeler.MANAGED) == "false"


def has_dcgm_version(node: Node) -> bool:
    return node.labels.get(labeler.DCGM_VERSION) in _DCGM_VERSIONS


def _dcgm_version(node: Node, pods: Sequence[Pod], config: Config) -> str | None:
    if not config.global_.dcgm.has_pods:
        return node.labels[labeler.DCGM_VERSION] if has_dcgm_version(node) else None
    bootstrapped = (
        not config.labeler.require_dcgm_ready
        or node.annotations.get(labeler.DCGM_BOOTSTRAPPED) == "true"
        or has_dcgm_version(node)
    )
    images = " ".join(
        image
        for pod in pods
        if _is_dcgm(pod, config.labeler) and (bootstrapped or pod.status.ready)
        for image in pod.spec.dcgm_images
    )
    return next((version for version, tag in _DCGM_VERSIONS.items() if tag in images), None)


def _has_driver(node: Node, pods: Sequence[Pod], settings: LabelerSettings) -> bool:
    if settings.assume_driver_installed:
        return node.labels.get(labeler.GPU_PRESENT) == "true"
    return any(_is_driver(pod, settings) and pod.status.ready for pod in pods)


def _has_kata(node: Node, settings: LabelerSettings) -> bool:
    signs = (labeler.KATA_RUNTIME, settings.kata_label_override)
    return any(node.labels.get(key, "").lower() in _TRUTHY for key in signs)


def detect(node: Node, pods: Sequence[Pod], config: Config) -> dict[str, str]:
    """The labels that the node should have. One that is not here should be absent."""
    pods = [pod for pod in pods if not pod.finished]
    found = {
        labeler.DCGM_VERSION: _dcgm_version(node, pods, config),
        labeler.DRIVER_INSTALLED: "true" if _has_driver(node, pods, config.labeler) else None,
        labeler.KATA_ENABLED: "true" if _has_kata(node, config.labeler) else "false",
    }
    return {key: value for key, value in found.items() if value}
