"""Retired functions, kept for programs that still call them. Only `old_names` refers to these.

Each imports what it needs when it is called, so that using one does not load the others' modules.
"""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autoscaler.cli.options import Target
    from autoscaler.controllers.slot import HealthStepsFactory
    from autoscaler.runtime.reconcile import ReconcileContext
    from autoscaler.state.cluster import Cluster
    from webhooks.server import Reviewer


def has_come(self: "ReconcileContext", moment: datetime) -> bool:
    """Whether `moment` has been reached. If it has not, a reconcile is scheduled for then."""
    self.requeue_at(moment)
    return self.deadline_passed(moment)


async def move(target: "Target", release: str, backups: Path, dry_run: bool) -> None:
    from autoscaler.migrate.cluster import convert

    await convert(target.kubeconfig, target.context, target.namespace, release, backups, dry_run)


def configured_health_steps(_: object, cluster: "Cluster") -> "HealthStepsFactory | None":
    """The steps that a SlotController used to choose for itself."""
    from autoscaler.gpuhealth.controller import GpuSteps

    return GpuSteps if cluster.config.global_.gpu_health_monitor.enabled else None


def configured_validators(cluster: "Cluster", *_: object, **__: object) -> "dict[str, Reviewer]":
    """The validators that the admission server used to choose for itself."""
    from autoscaler.api.janitor import API_VERSION
    from autoscaler.janitor import admission

    return {API_VERSION: admission.verdict} if cluster.config.global_.janitor.enabled else {}
