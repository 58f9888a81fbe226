"""The kubelet stand-in's device manager: which plugins are registered, and what they offer."""

from collections.abc import Callable, Mapping

from autoscaler.api.meta import Json

_EVERY_DEVICE = "true"


class DeviceManager:
    """Counts a machine's devices as healthy only while their plugin is registered."""

    def __init__(self, installed: Callable[[], Mapping[str, int]]) -> None:
        self._installed = installed
        self.plugins: dict[str | None, str] = {}
        """The value of each registered plugin's DEVICE_PLUGIN label, by the uid of its pod."""

    def counts(self) -> dict[str, int]:
        """Return the number of healthy devices of each resource, which is 0 without its plugin."""
        served = set(self.plugins.values())
        return {
            resource: count if served & {_EVERY_DEVICE, resource.rpartition("/")[2]} else 0
            for resource, count in self._installed().items()
        }

    def lacking(self, pod_spec: Json) -> str | None:
        """Return a resource of which the pod asks for more devices than are healthy."""
        for resource, count in self.counts().items():
            limits = (c.get("resources", {}).get("limits", {}) for c in pod_spec["containers"])
            if sum(int(limit.get(resource, 0)) for limit in limits) > count:
                return resource
        return None
