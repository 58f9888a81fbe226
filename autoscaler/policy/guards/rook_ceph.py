"""The guard that keeps a machine on while it is the home of a Ceph OSD or monitor."""

from collections.abc import Iterator

from autoscaler.api.config import Guard
from autoscaler.api.core import Pod
from autoscaler.api.reasons import Reason
from autoscaler.policy.guards.rule import Cause, GuardRule, NodeFacts, name_one, unfinished_pods

CEPH_APPS = ("rook-ceph-osd", "rook-ceph-mon")


def _is_ceph(pod: Pod, _own_host: str) -> bool:
    return pod.labels.get("app") in CEPH_APPS


def _check(facts: NodeFacts) -> Iterator[Cause]:
    if pods := unfinished_pods(facts, _is_ceph):
        yield Cause(f"it is the home of the pod {name_one(pods)}")


RULE = GuardRule(
    Guard.ROOK_CEPH,
    Reason.ROOK_CEPH,
    _check,
    wakes_if_lost=True,
    holds_for_pod=_is_ceph,
    # Rook pins such a pod to the host that has its data.
    counts_waiting_pods=True,
)
