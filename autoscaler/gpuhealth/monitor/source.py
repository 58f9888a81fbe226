"""What DCGM and NVML have in common, as far as the monitor cares."""

from dataclasses import dataclass, field
from typing import Protocol

from autoscaler.api.gpu import Check, Gpu
from autoscaler.api.meta import Model
from autoscaler.api.scalars import Time


class SourceError(Exception):
    """The source did not answer, and nothing was observed."""


class Incident(Model):
    check: Check
    code: str
    gpu: Gpu | None = None
    text: str
    lasts_from: Time | None = None
    """Of one that the source says only once. It holds until a reboot, or until it is cleared."""


@dataclass
class Reading:
    """One poll. A GPU with no usable sample is left out of that sample's map."""

    checks: frozenset[Check]
    incidents: list[Incident] = field(default_factory=list)
    clock_reasons: dict[Gpu, int] = field(default_factory=dict)
    margins: dict[Gpu, tuple[int, int | None]] = field(default_factory=dict)
    """Degrees to spare, and the figure at which the GPU slows down if the source knows it."""
    unsupported: set[str] = field(default_factory=set)


class Source(Protocol):
    """Any of these may block for ever."""

    def connect(self) -> None: ...

    def read(self) -> Reading: ...

    def close(self) -> None:
        """Never fails, and is harmless at any point."""
