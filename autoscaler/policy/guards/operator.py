"""The guard that keeps a machine on while it runs this operator."""

from collections.abc import Iterator

from autoscaler.api import keys
from autoscaler.api.config import Guard
from autoscaler.api.core import Pod
from autoscaler.api.reasons import Reason
from autoscaler.policy.guards.rule import (
    APP_NAME,
    Cause,
    GuardRule,
    NodeFacts,
    hostname_of,
    name_one,
    unfinished_pods,
)


def _is_operator(pod: Pod, own_host: str) -> bool:
    return (pod.labels.get(APP_NAME) == keys.APP and not pod.daemon_set) or pod.name == own_host


def _short_name(host: str) -> str:
    """Return the host without its domain: it may be NAS to itself and nas.lan to Kubernetes."""
    name = host.lower().partition(".")[0]
    return host if name.isdigit() else name  # a Node may be named by its address


def _check(facts: NodeFacts) -> Iterator[Cause]:
    node_names = (facts.node_name, hostname_of(facts.node_name, facts.node))
    if pods := unfinished_pods(facts, _is_operator):
        yield Cause(f"it runs the pod {name_one(pods)}")
    elif _short_name(facts.own_host) in map(_short_name, node_names):
        yield Cause("it runs this very process")


RULE = GuardRule(
    Guard.OPERATOR, Reason.HOSTS_OPERATOR, _check, wakes_if_lost=False, holds_for_pod=_is_operator
)
