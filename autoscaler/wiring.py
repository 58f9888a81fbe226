"""What a feature plugs into. `manager` lists the features, and each has a `wiring` module."""

from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from autoscaler.controllers.slot import HealthStepsFactory
from autoscaler.state.cluster import Cluster
from webhooks.server import Judge

Controller = Callable[[], Coroutine[Any, Any, None]]


@dataclass
class Wiring:
    """The operator while it starts. A feature's `wire` function adds its parts to this."""

    cluster: Cluster
    stack: AsyncExitStack
    """It is closed when the operator stops. Servers that every replica runs go here."""
    grpc_host: str
    has_webhook: bool
    controllers: list[Controller] = field(default_factory=list)
    """Only the leader runs these."""
    validators: dict[str, Judge] = field(default_factory=dict)
    """Admission for a feature's own kinds, by their apiVersion."""
    health_steps: HealthStepsFactory | None = None
    """Steps that run inside each pass over a slot."""
