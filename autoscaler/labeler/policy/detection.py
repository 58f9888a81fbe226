"""Detects the software on a node (DCGM, the NVIDIA driver and Kata) and gives its labels."""

from collections.abc import Sequence

from autoscaler.api import labeler
from autoscaler.api.config import Config
from autoscaler.api.core import Node, Pod
from autoscaler.api.labeler import LabelerSettings

_DCGM_VERSIONS = {"4.x": "dcgm:4.", "3.x": "dcgm:3."}  # The newest comes first, and wins.
_TRUTHY = ("true", "enabled", "1", "yes")


def _has_label_value(pod: Pod, key: str, values: str) -> bool:
    """Return whether the pod's label `key` has one of these comma-separated values."""
    value = pod.labels.get(key, "")
    return bool(value) and value in map(str.strip, values.split(","))


def _is_dcgm(pod: Pod, settings: LabelerSettings) -> bool:
    return _has_label_value(pod, "app", settings.dcgm_app_label)


def _is_driver(pod: Pod, settings: LabelerSettings) -> bool:
    return (
        _has_label_value(pod, "app", settings.driver_app_label)
        or _has_label_value(pod, "k8s-app", settings.gke_installer_app_label)
        or _has_label_value(pod, "app.kubernetes.io/component", "nvidia-driver")
    )


def matters(pod: Pod, settings: LabelerSettings) -> bool:
    """Return whether the pod is a DCGM or driver pod, and so can change its node's labels."""
    return _is_dcgm(pod, settings) or _is_driver(pod, settings)


def opted_out(node: Node) -> bool:
    """Return whether the node's `managed` label tells the labeler to leave it alone."""
    return node.labels.get(labeler.MANAGED) == "false"


def has_dcgm_version(node: Node) -> bool:
    """Return whether the node's DCGM version label holds a version that we know."""
    return node.labels.get(labeler.DCGM_VERSION) in _DCGM_VERSIONS


def _dcgm_version(node: Node, pods: Sequence[Pod], config: Config) -> str | None:
    """Return the DCGM version that the images of the node's DCGM pods show, or None.

    If the config asks for it, a pod must be Ready the first time. Where DCGM runs in no pod, the
    node's present label is kept.
    """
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
    kata_keys = (labeler.KATA_RUNTIME, settings.kata_label_override)
    return any(node.labels.get(key, "").lower() in _TRUTHY for key in kata_keys)


def detect(node: Node, pods: Sequence[Pod], config: Config) -> dict[str, str]:
    """Return the detected labels that the node should have. Any other should be absent."""
    pods = [pod for pod in pods if not pod.finished]
    labels = {
        labeler.DCGM_VERSION: _dcgm_version(node, pods, config),
        labeler.DRIVER_INSTALLED: "true" if _has_driver(node, pods, config.labeler) else None,
        labeler.KATA_ENABLED: "true" if _has_kata(node, config.labeler) else "false",
    }
    return {key: value for key, value in labels.items() if value}
