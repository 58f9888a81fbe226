"""Adds the labeler to the operator."""

from autoscaler.labeler.controller import Labeler
from autoscaler.wiring import Wiring


async def wire(wiring: Wiring) -> None:
    wiring.controllers.append(Labeler(wiring.cluster).run)
