"""The labeler's keys, its settings in --config, and its record in a slot's status."""

from typing import Annotated, Any

from pydantic import Field, StrictBool, model_validator

from autoscaler.api import keys
from autoscaler.api.meta import Json, Model
from autoscaler.api.modules import Burst, LogLevel, Qps, Section
from autoscaler.api.scalars import LABEL_KEY, LabelKey, LabelValue

DOMAIN = "nvsentinel.dgxc.nvidia.com"
DCGM_VERSION = f"{DOMAIN}/dcgm.version"
DRIVER_INSTALLED = f"{DOMAIN}/driver.installed"
KATA_ENABLED = f"{DOMAIN}/kata.enabled"
DETECTED = (DCGM_VERSION, DRIVER_INSTALLED, KATA_ENABLED)
DCGM_BOOTSTRAPPED = f"{DOMAIN}/dcgm-bootstrap-completed"
MANAGED = f"{DOMAIN}/managed"

GPU_PRESENT = "nvidia.com/gpu.present"
KATA_RUNTIME = "katacontainers.io/kata-runtime"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"

OPTIONAL_LABEL_KEY = f"^$|{LABEL_KEY}"
_Name = Annotated[str, Field(min_length=1)]


class _Values(Section):
    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, values: Any) -> Any:
        """Drop the keys whose value is null, so that they take their default, as in Helm."""
        if isinstance(values, dict):
            return {key: value for key, value in values.items() if value is not None}
        return values


class CountLabels(_Values):
    """The label keys for a class's current and expected count. A disabled class needs none."""

    current: LabelKey = ""
    expected: LabelKey = ""


class Override(_Values):
    """A fixed expected count for the nodes with these labels, in place of the learned one."""

    match_labels: dict[LabelKey, LabelValue] = {}
    count: Annotated[int, Field(strict=True, ge=0, lt=2**63)]


class Source(_Values):
    """One of several ways to count a class's devices, such as by DRA or by a device plugin."""

    name: _Name
    resource_slice_driver: str = ""
    grouping_labels: tuple[LabelKey, ...] = ()
    current_expression: str
    grouping_expression: str = ""


class CountClass(_Values):
    """A class of devices, such as GPUs, whose count the labeler writes on each Node."""

    name: _Name
    enabled: StrictBool = True
    labels: CountLabels = Field(default_factory=CountLabels)
    expected_count_overrides: tuple[Override, ...] = ()
    grouping_labels: tuple[LabelKey, ...] = ()
    current_expression: str = ""
    sources: tuple[Source, ...] = ()


# MIG slices and VFIO devices are other views of a card, so only the type `gpu` counts.
_CARDS = """
resourceSlices.map(slice, slice.spec.?devices.orValue([])).flatten()
  .filter(card, card.?attributes.?type.?string.orValue('') == 'gpu')
"""
# GPU Feature Discovery's label stays after it is uninstalled, so the label counts only while a
# device plugin offers GPUs.
_DISCOVERED = """
node.status.allocatable.exists(name,
  name.matches('^nvidia[.]com/(gpu|gpu[.]shared|mig-.+)$')
  && string(node.status.allocatable[name]) != '0'
) ? int(node.metadata.labels['nvidia.com/gpu.count']) : -1
"""


def _default_classes() -> tuple[CountClass, ...]:
    def named(name: str, **fields: object) -> CountClass:
        labels = {part: f"{DOMAIN}/{name}.count.{part}" for part in ("current", "expected")}
        return CountClass.model_validate({"name": name, "labels": labels, **fields})

    dra = {
        "name": "dra",
        "resourceSliceDriver": "gpu.nvidia.com",
        "groupingLabels": [INSTANCE_TYPE],
        "currentExpression": f"size({_CARDS})",
        "groupingExpression": f"{_CARDS}.map(c, c.attributes.?productName.?string.orValue(''))",
    }
    gfd = {
        "name": "gfd",
        "groupingLabels": [INSTANCE_TYPE, keys.GPU_PRODUCT],
        "currentExpression": _DISCOVERED,
    }
    nics = "int(node.status.allocatable[?'nvidia.com/mlnxnics'].orValue(-1))"
    return (
        named("gpu", sources=[dra, gfd]),
        named("nic", groupingLabels=[INSTANCE_TYPE], currentExpression=nics),
    )


class DeviceCounts(_Values):
    """The settings under `labeler.expectedDeviceCounts`."""

    enabled: StrictBool = True
    classes: tuple[CountClass, ...] = Field(default_factory=_default_classes)


class LabelerSettings(_Values):
    """All settings under `labeler`."""

    log_level: LogLevel | None = None
    qps: Qps | None = None
    burst: Burst | None = None
    # These two shape the operator's Deployment, so only the chart reads them.
    resources: Json = {}
    replica_count: Annotated[int, Field(strict=True, ge=0)] = 0
    assume_driver_installed: StrictBool = False
    dcgm_app_label: str = "nvidia-dcgm,nvidia-dcgm-dra"
    driver_app_label: str = "nvidia-driver-daemonset"
    gke_installer_app_label: str = "nvidia-driver-installer"
    require_dcgm_ready: StrictBool = Field(default=True, alias="requireDCGMReadyForBootstrap")
    kata_label_override: Annotated[str, Field(pattern=OPTIONAL_LABEL_KEY)] = ""
    expected_device_counts: DeviceCounts = Field(default_factory=DeviceCounts)

    @property
    def classes(self) -> list[CountClass]:
        """The classes of devices that are enabled."""
        counts = self.expected_device_counts
        return [class_ for class_ in counts.classes if counts.enabled and class_.enabled]


class Placement(Model):
    """How a machine is counted in one class of devices, and which machines it is compared with."""

    source: str
    """The source that counted the machine's devices. It is empty in a class without sources."""
    partition: str
    """Machines with the same partition learn their expected count from each other."""


class LabelerRecord(Model):
    """What the labeler knows of the machine. The record stays after the Node and its ResourceSlices
    are gone.
    """

    node_uid: str
    """The uid of the Node that this was taken from. If the machine registers a new Node, that Node
    is given these labels."""
    labels: dict[str, str] = {}
    """The labels that the labeler keeps on the Node."""
    classes: dict[str, Placement] = {}
    """How the machine is counted in each class of devices, by the name of the class."""
