"""Which machine to wake for a pod that cluster-autoscaler cannot help."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from autoscaler.api import keys
from autoscaler.api.claim import ClaimPhase
from autoscaler.api.core import Taint
from autoscaler.api.scheduling import PendingPod
from autoscaler.policy.claims import MOST_WAKES
from autoscaler.policy.node_group import NodeGroup, preference
from autoscaler.policy.slot_view import SlotView
from autoscaler.policy.wake_blockers import why_not_free
from autoscaler.waker.policy import fit
from autoscaler.waker.policy.fit import CandidateNode, PodRequirements

# How long the scheduler gets to try a machine that has just come up.
_SCHEDULER_LAG = timedelta(seconds=60)
_ASLEEP = Taint(key=keys.ASLEEP, value="true", effect="NoExecute")
_MOST_NAMES = 3


@dataclass(frozen=True)
class Wake:
    view: SlotView


@dataclass(frozen=True)
class Await:
    """A machine that suits the pod is on its way."""

    view: SlotView
    until: datetime | None = None


@dataclass(frozen=True)
class Decline:
    message: str


Plan = Wake | Await | Decline | None
"""None leaves the pod to the scheduler and cluster-autoscaler."""


def skip_reason(pod: PendingPod) -> str | None:
    """Why this pod wakes nothing, wherever it wants to run."""
    if pod.deleting or pod.status.phase != "Pending":
        return f"it is {'being deleted' if pod.deleting else pod.status.phase}"
    if not pod.is_workload or pod.labels.get(keys.JOB_APP) == keys.APP:
        return "the pods of DaemonSets, static pods and power pods wake nothing"
    if gates := pod.spec.scheduling_gates:
        return f"it has the scheduling gate {gates[0].name}"
    if pod.status.nominated_node_name:
        return f"the scheduler is making room for it on {pod.status.nominated_node_name}"
    if pod.spec.node_name:
        # One that tolerates everything gets bound to a sleeper. Any other is evicted from it.
        stays = any(toleration.tolerates(_ASLEEP) for toleration in pod.spec.tolerations)
        return None if stays else f"it is bound to node {pod.spec.node_name}"
    if not any(condition.reason == "Unschedulable" for condition in pod.status.conditions):
        return "the scheduler has not found it unschedulable"
    return None


def tag(pod: PendingPod) -> str:
    return (pod.metadata.uid or "")[:8]


def wakes_of(view: SlotView) -> dict[str, int]:
    return (view.slot.status.pod_wakes if view.slot.status else None) or {}


def tally(view: SlotView, waiting: Collection[str], pending: Collection[str]) -> str:
    """The slot's counts after one more wake. The claim carries them until the status has them."""
    counts = {pod: count for pod, count in wakes_of(view).items() if pod in pending}
    counts |= {pod: counts.get(pod, 0) + 1 for pod in waiting}
    return json.dumps(counts, sort_keys=True, separators=(",", ":"))


def refusal(view: SlotView, demand: PodRequirements, offer: CandidateNode) -> str | None:
    if found := list(fit.misfits(demand.pod, offer, unknown_fits=True)):
        return f"the pod does not fit: {found[0].text}"
    if wakes_of(view).get(tag(demand.pod), 0) >= MOST_WAKES:
        return f"it was woken {MOST_WAKES} times for this pod in vain; a new pod tries again"
    return why_not_free(view)


class Candidates:
    """The pools at one moment, as offers. Built when the first pod needs them, and shared."""

    def __init__(self, pools: Callable[[], Sequence[NodeGroup]]) -> None:
        self._pools = pools

    @cached_property
    def _all(self) -> Sequence[NodeGroup]:
        return self._pools()

    @cached_property
    def templates(self) -> dict[str, CandidateNode]:
        return {
            pool.name: CandidateNode.of_template(pool.template)
            for pool in self._all
            if pool.defined
        }

    @cached_property
    def slots(self) -> list[tuple[SlotView, CandidateNode]]:
        """In the order in which they are woken."""
        views = sorted((view for pool in self._all for view in pool.members), key=preference)
        return [(view, CandidateNode.of_slot(view)) for view in views]


def _wanted(demand: PodRequirements, machines: Candidates) -> list[tuple[SlotView, CandidateNode]]:
    """The slots that the pod needs by name or for a volume. A label alone picks none."""
    named = fit.names_its_machines(demand)
    if not (named or demand.volumes):
        return []
    templates = machines.templates
    if any(not fit.obstacles(demand, offer) for offer in templates.values()):
        return []  # cluster-autoscaler sees to it
    anywhere = {name for name, t in templates.items() if not named and fit.volumes_reach(demand, t)}
    return [
        (view, offer)
        for view, offer in machines.slots
        if view.slot.group not in anywhere and not any(fit.misplacements(demand, offer))
    ]


def plan(demand: PodRequirements, machines: Candidates, now: datetime) -> Plan:
    wanted = [] if skip_reason(demand.pod) else _wanted(demand, machines)
    return awaited(demand, wanted, now) or next_to_wake(demand, wanted)


def awaited(
    demand: PodRequirements, wanted: Iterable[tuple[SlotView, CandidateNode]], now: datetime
) -> Await | None:
    for view, offer in wanted:
        claim = view.live_claim
        if claim is None or any(fit.misfits(demand.pod, offer, unknown_fits=True)):
            continue
        if claim.phase is not ClaimPhase.READY:
            return Await(view)
        if (until := (claim.state.ready_at or now) + _SCHEDULER_LAG) > now:
            return Await(view, until)
    return None


def next_to_wake(
    demand: PodRequirements, wanted: Iterable[tuple[SlotView, CandidateNode]]
) -> Wake | Decline | None:
    refusals = []
    for view, offer in wanted:
        if view.live_claim or view.up:
            continue
        if (cause := refusal(view, demand, offer)) is None:
            return Wake(view)
        refusals.append(f"slot {view.slot.name} is not woken: {cause}")
    return Decline("; ".join(refusals[:_MOST_NAMES])) if refusals else None
