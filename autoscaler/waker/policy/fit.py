"""Decides whether a pod would fit a sleeping machine, by its selectors, taints and requests.

What depends on other pods, such as anti-affinity, is left to the scheduler.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Self

from autoscaler.api import keys
from autoscaler.api.core import Taint
from autoscaler.api.scalars import amount
from autoscaler.api.scheduling import NodeSelector, PendingPod, Requirement, Term
from autoscaler.api.slot import NodeTaint
from autoscaler.policy import inventory, template
from autoscaler.policy.slot_view import SlotView
from autoscaler.policy.template import Template

_NAME = "metadata.name"


@dataclass(frozen=True)
class PodRequirements:
    """A pending pod, and the limits that its volumes put on where it can run."""

    pod: PendingPod
    volumes: Mapping[str, NodeSelector] = field(default_factory=dict)
    """The node affinity of each bound volume that has one, by its PersistentVolumeClaim's name."""

    @cached_property
    def selectors(self) -> list[tuple[str, NodeSelector]]:
        """Each constraint on the pod's node as a selector, with its name for messages."""
        return list(_selectors(self))


@dataclass(frozen=True)
class CandidateNode:
    """A Node as it would be once it is in service, with no pods on it."""

    name: str
    labels: Mapping[str, str]
    taints: Iterable[NodeTaint]
    capacity: Mapping[str, str]
    smallest_slots: Mapping[str, str] | None = None
    """For a group's template, the slot that has the least of each resource. None for a machine."""
    partly_booked: bool = False
    """Whether `capacity` is only what older pods have left."""
    claim_age: timedelta | None = None
    """How long the slot's latest claim has been in its present phase, if that was measured."""

    @classmethod
    def of_slot(cls, view: SlotView) -> Self:
        """Return the Node that this slot's machine would be after a wake."""
        slot = view.slot
        remembered = slot.inventory.labels if slot.inventory else template.DEFAULT_PLATFORM
        labels = {
            keys.HOSTNAME: slot.node_name,
            **(view.node.labels if view.node else remembered),
            **view.declaration.labels,
            keys.NODE_GROUP: slot.group,
            keys.NODE_SLOT: slot.name,
        }
        for temporary_label in (keys.ASLEEP, keys.EXCLUDE_DISRUPTION):
            labels.pop(temporary_label, None)
        return cls(slot.node_name, labels, template.lasting_taints(view), inventory.capacity(slot))

    @classmethod
    def of_template(cls, group_template: Template, members: Sequence[SlotView] = ()) -> Self:
        """Return the Node that cluster-autoscaler expects. `members` let messages name a slot."""
        # cluster-autoscaler gives its copy a made-up name and hostname.
        labels = {**group_template.labels, keys.HOSTNAME: "a template"}
        smallest_slots: dict[str, str] = {}
        for view in members:
            for resource, size in inventory.capacity(view.slot).items():
                if size == group_template.capacity.get(resource):
                    smallest_slots.setdefault(resource, view.slot.name)
        taints, capacity = group_template.taints, group_template.capacity
        return cls("a template", labels, taints, capacity, smallest_slots)


def _meets(requirement: Requirement, value: str | None) -> bool:
    if requirement.operator in ("Gt", "Lt"):
        with suppress(ValueError, IndexError):
            difference = int(value or "") - int(requirement.values[0])
            return difference > 0 if requirement.operator == "Gt" else difference < 0
        return False
    results = {
        "In": value in requirement.values,
        "NotIn": value not in requirement.values,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }
    return results.get(requirement.operator, False)


def _unmet(selector: NodeSelector, candidate: CandidateNode) -> list[list[Requirement]]:
    """Return, for each term, the requirements that the candidate does not meet.

    An empty term matches no node, and is left out.
    """
    return [
        [
            *(r for r in term.match_expressions if not _meets(r, candidate.labels.get(r.key))),
            *(r for r in term.match_fields if not _meets(r, candidate.name)),
        ]
        for term in selector.node_selector_terms
        if term.match_expressions or term.match_fields
    ]


@dataclass(frozen=True)
class Obstacle:
    """One reason why a pod cannot run on a candidate."""

    text: str
    label: str | None = None
    """The key of the label that the candidate lacks or has wrong, if that is the reason."""


def _selectors(requirements: PodRequirements) -> Iterator[tuple[str, NodeSelector]]:
    """Yield each constraint on the pod's node as a selector, with its name for messages."""
    spec = requirements.pod.spec
    for key, value in spec.node_selector.items():
        term = Term(match_expressions=(Requirement(key=key, operator="In", values=(value,)),))
        yield "its nodeSelector", NodeSelector(node_selector_terms=(term,))
    if spec.node_name:
        term = Term(match_fields=(Requirement(key=_NAME, operator="In", values=(spec.node_name,)),))
        yield "its nodeName", NodeSelector(node_selector_terms=(term,))
    if required := spec.affinity.node_affinity.required:
        yield "its node affinity", required
    for name, selector in requirements.volumes.items():
        yield f"its volume {name}", selector


def misplacements(requirements: PodRequirements, candidate: CandidateNode) -> Iterator[Obstacle]:
    """Yield each selector, affinity or volume of the pod that rules out this candidate."""
    for source, selector in requirements.selectors:
        if not (terms := _unmet(selector, candidate)):
            yield Obstacle(f"{source} matches no node")
        for unmet in min(terms, key=len, default=()):
            values = f" {json.dumps(unmet.values)}" if unmet.values else ""
            yield Obstacle(f"{source} needs {unmet.key} {unmet.operator}{values}", unmet.key)


def selects(selector: NodeSelector, candidate: CandidateNode) -> bool:
    """Return whether the candidate meets all requirements of one of the selector's terms."""
    return [] in _unmet(selector, candidate)


def volumes_reach(requirements: PodRequirements, candidate: CandidateNode) -> bool:
    """Return whether all of the pod's volumes can be mounted on the candidate."""
    return all(selects(selector, candidate) for selector in requirements.volumes.values())


def names_its_machines(requirements: PodRequirements) -> bool:
    """Return whether the pod is limited to machines that it lists by node name or slot name."""

    def names_a_node(term: Term) -> bool:
        by_label = (r for r in term.match_expressions if r.key in (keys.HOSTNAME, keys.NODE_SLOT))
        return any(r.operator == "In" for r in (*by_label, *term.match_fields))

    selectors = (selector.node_selector_terms for _, selector in requirements.selectors)
    return any(terms and all(map(names_a_node, terms)) for terms in selectors)


def requests_of(pod: PendingPod) -> Counter[str]:
    """Return the pod's requests as the scheduler adds them up, in thousandths of each unit."""

    def in_thousandths(requests: Mapping[str, str]) -> Counter[str]:
        return Counter({resource: int(amount(q) * 1000) for resource, q in requests.items()})

    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in pod.spec.init_containers:
        running = sidecars + in_thousandths(container.resources.requests)
        sidecars = running if container.restart_policy == "Always" else sidecars
        peak |= running
    total = (
        sum((in_thousandths(c.resources.requests) for c in pod.spec.containers), sidecars) | peak
    )
    return Counter({**total, **in_thousandths(pod.spec.resources.requests)}) + in_thousandths(
        pod.spec.overhead
    )


def _format_amount(resource: str, thousandths: int) -> str:
    count = Decimal(thousandths) / 1000
    in_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return f"{float(count) / 2**30:.3g}Gi" if in_bytes else f"{count.normalize():f}"


def _describe_shortage(resource: str, requested: int, candidate: CandidateNode) -> str:
    """Return what the pod requests of a resource, and what the candidate has of it."""
    unit = resource if resource != "cpu" else "CPU" if requested == 1000 else "CPUs"
    request = f"it requests {_format_amount(resource, requested)} {unit}"
    of_group = candidate.smallest_slots is not None
    if not (size := candidate.capacity.get(resource)):
        if of_group:
            return f"{request}, but not every machine of the group is known to have any"
        return f"{request}, but the machine is not known to have any (see spec.nodeCapacity)"
    machine = "the smallest machine of the group" if of_group else "the machine"
    if slot_name := (candidate.smallest_slots or {}).get(resource):
        machine += f", {slot_name},"
    left = " left after older pods" if candidate.partly_booked else ""
    available = _format_amount(resource, int(amount(size) * 1000))
    return f"{request}, but {machine} has {available}{left}"


def misfits(pod: PendingPod, candidate: CandidateNode, unknown_fits: bool) -> Iterator[Obstacle]:
    """Yield each taint that the pod does not tolerate, and each request that is too large.

    With `unknown_fits`, a machine whose CPUs or memory were never seen is taken to have enough.
    """
    for declared in candidate.taints:
        taint = Taint(key=declared.key, value=declared.value, effect=declared.effect)
        tolerated = any(toleration.tolerates(taint) for toleration in pod.spec.tolerations)
        if not (tolerated or taint.effect == "PreferNoSchedule"):
            value = f"={taint.value}" if taint.value else ""
            yield Obstacle(f"it does not tolerate the taint {taint.key}{value}:{taint.effect}")
    for resource, requested in sorted(requests_of(pod).items()):
        size = candidate.capacity.get(resource)
        if size is None and unknown_fits and resource in template.UNIVERSAL:
            continue
        if requested > int(amount(size or "0") * 1000):
            yield Obstacle(_describe_shortage(resource, requested, candidate))


def obstacles(
    requirements: PodRequirements, candidate: CandidateNode, unknown_fits: bool = False
) -> list[Obstacle]:
    """Return every reason why the pod cannot run on the candidate. The list is empty if it can."""
    return [
        *misplacements(requirements, candidate),
        *misfits(requirements.pod, candidate, unknown_fits),
    ]
