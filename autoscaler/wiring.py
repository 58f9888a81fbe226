"""The interface between `manager`, which lists the features, and their `wiring` modules."""

from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from autoscaler.controllers.slot import HealthStepsFactory
from autoscaler.state.cluster import Cluster
from webhooks.server import Reviewer

Controller = Callable[[], Coroutine[Any, Any, None]]


@dataclass
class Wiring:
    """The parts of an operator that is starting. A feature's `wire` function adds its own."""

    cluster: Cluster
    stack: AsyncExitStack
    """This stack is closed when the operator stops. Servers that every replica runs go here."""
    grpc_host: str
    has_webhook: bool
    controllers: list[Controller] = field(default_factory=list)
    """Only the leader runs these."""
    validators: dict[str, Reviewer] = field(default_factory=dict)
    """These validate a feature's own kinds at admission, by their apiVersion."""
    health_steps: HealthStepsFactory | None = None
    """This makes the health steps that run inside each reconcile of a slot."""
