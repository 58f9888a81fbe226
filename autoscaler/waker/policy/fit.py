"""Whether a pod would fit a machine that is not there to ask: selectors, taints and requests.

What depends on other pods, such as anti-affinity, is left to the scheduler.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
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
    pod: PendingPod
    volumes: Mapping[str, NodeSelector] = field(default_factory=dict)
    """Where each bound volume can be, by its claim's name, for those that cannot be anywhere."""


@dataclass(frozen=True)
class CandidateNode:
    """A Node as it would be in service, and empty."""

    name: str
    labels: Mapping[str, str]
    taints: Iterable[NodeTaint]
    capacity: Mapping[str, str]

    @classmethod
    def of_slot(cls, view: SlotView) -> Self:
        slot = view.slot
        remembered = slot.inventory.labels if slot.inventory else template.DEFAULT_PLATFORM
        labels = {
            keys.HOSTNAME: slot.node_name,
            **(view.node.labels if view.node else remembered),
            **view.declaration.labels,
            keys.NODE_GROUP: slot.group,
            keys.NODE_SLOT: slot.name,
        }
        for passing in (keys.ASLEEP, keys.EXCLUDE_DISRUPTION):
            labels.pop(passing, None)
        return cls(slot.node_name, labels, template.lasting_taints(view), inventory.capacity(slot))

    @classmethod
    def of_template(cls, found: Template) -> Self:
        # cluster-autoscaler gives its copy a made-up name and hostname.
        labels = {**found.labels, keys.HOSTNAME: "a template"}
        return cls("a template", labels, found.taints, found.capacity)


def _meets(requirement: Requirement, value: str | None) -> bool:
    if requirement.operator in ("Gt", "Lt"):
        with suppress(ValueError, IndexError):
            difference = int(value or "") - int(requirement.values[0])
            return difference > 0 if requirement.operator == "Gt" else difference < 0
        return False
    verdicts = {
        "In": value in requirement.values,
        "NotIn": value not in requirement.values,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }
    return verdicts.get(requirement.operator, False)


def _unmet(selector: NodeSelector, offer: CandidateNode) -> list[list[Requirement]]:
    """For each term. An empty one matches no node, and is left out."""
    return [
        [
            *(r for r in term.match_expressions if not _meets(r, offer.labels.get(r.key))),
            *(r for r in term.match_fields if not _meets(r, offer.name)),
        ]
        for term in selector.node_selector_terms
        if term.match_expressions or term.match_fields
    ]


@dataclass(frozen=True)
class Obstacle:
    text: str
    label: str | None = None
    """The label that it turns on, if any."""


def _selectors(demand: PodRequirements) -> Iterator[tuple[str, NodeSelector]]:
    spec = demand.pod.spec
    for key, value in spec.node_selector.items():
        term = Term(match_expressions=(Requirement(key=key, operator="In", values=(value,)),))
        yield "its nodeSelector", NodeSelector(node_selector_terms=(term,))
    if spec.node_name:
        term = Term(match_fields=(Requirement(key=_NAME, operator="In", values=(spec.node_name,)),))
        yield "its nodeName", NodeSelector(node_selector_terms=(term,))
    if required := spec.affinity.node_affinity.required:
        yield "its node affinity", required
    for name, selector in demand.volumes.items():
        yield f"its volume {name}", selector


def misplacements(demand: PodRequirements, offer: CandidateNode) -> Iterator[Obstacle]:
    """Why the pod does not want this node."""
    for source, selector in _selectors(demand):
        if not (terms := _unmet(selector, offer)):
            yield Obstacle(f"{source} matches no node")
        for unmet in min(terms, key=len, default=()):
            values = f" {json.dumps(unmet.values)}" if unmet.values else ""
            yield Obstacle(f"{source} needs {unmet.key} {unmet.operator}{values}", unmet.key)


def selects(selector: NodeSelector, offer: CandidateNode) -> bool:
    return [] in _unmet(selector, offer)


def volumes_reach(demand: PodRequirements, offer: CandidateNode) -> bool:
    return all(selects(selector, offer) for selector in demand.volumes.values())


def names_its_machines(demand: PodRequirements) -> bool:
    def names(term: Term) -> bool:
        by_label = (r for r in term.match_expressions if r.key in (keys.HOSTNAME, keys.NODE_SLOT))
        return any(r.operator == "In" for r in (*by_label, *term.match_fields))

    selectors = (selector.node_selector_terms for _, selector in _selectors(demand))
    return any(terms and all(map(names, terms)) for terms in selectors)


def requests_of(pod: PendingPod) -> Counter[str]:
    """As the scheduler adds them up, in thousandths."""

    def counted(requests: Mapping[str, str]) -> Counter[str]:
        return Counter({resource: int(amount(q) * 1000) for resource, q in requests.items()})

    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in pod.spec.init_containers:
        running = sidecars + counted(container.resources.requests)
        sidecars = running if container.restart_policy == "Always" else sidecars
        peak |= running
    total = sum((counted(c.resources.requests) for c in pod.spec.containers), sidecars) | peak
    return Counter({**total, **counted(pod.spec.resources.requests)}) + counted(pod.spec.overhead)


def _shown(resource: str, thousandths: int) -> str:
    count = Decimal(thousandths) / 1000
    in_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return f"{float(count) / 2**30:.3g}Gi" if in_bytes else f"{count.normalize():f}"


def misfits(pod: PendingPod, offer: CandidateNode, unknown_fits: bool) -> Iterator[Obstacle]:
    """Why this node would not take the pod. `unknown_fits` is for a size that was never seen."""
    for declared in offer.taints:
        taint = Taint(key=declared.key, value=declared.value, effect=declared.effect)
        tolerated = any(toleration.tolerates(taint) for toleration in pod.spec.tolerations)
        if not (tolerated or taint.effect == "PreferNoSchedule"):
            value = f"={taint.value}" if taint.value else ""
            yield Obstacle(f"it does not tolerate the taint {taint.key}{value}:{taint.effect}")
    for resource, asked in sorted(requests_of(pod).items()):
        has = offer.capacity.get(resource)
        if has is None and unknown_fits and resource in template.UNIVERSAL:
            continue
        if asked > (room := int(amount(has or "0") * 1000)):
            there = f"there is {_shown(resource, room)}" if has else "none is known"
            yield Obstacle(f"it asks for {_shown(resource, asked)} {resource}, and {there}")


def obstacles(
    demand: PodRequirements, offer: CandidateNode, unknown_fits: bool = False
) -> list[Obstacle]:
    return [*misplacements(demand, offer), *misfits(demand.pod, offer, unknown_fits)]
