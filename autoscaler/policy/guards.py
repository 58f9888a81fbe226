"""Why a machine must stay on, whatever cluster-autoscaler thinks of it."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.config import ALL_GUARDS, Guard
from autoscaler.api.core import Node, Pod
from autoscaler.api.neighbours import DaemonSet, LonghornReplica, LonghornVolume
from autoscaler.api.reasons import Reason

CEPH_APPS = ("rook-ceph-osd", "rook-ceph-mon")

_ROLES = (keys.CONTROL_PLANE, keys.LEGACY_CONTROL_PLANE, "node-role.kubernetes.io/etcd")
_APP_NAME = "app.kubernetes.io/name"
# The others hold something that moves away from a dead machine, or passes.
_WORTH_WAKING = (Reason.CONTROL_PLANE, Reason.LONGHORN, Reason.ROOK_CEPH)


@dataclass(frozen=True)
class Facts:
    """What bears on one machine."""

    node_name: str
    node: Node | None = None
    pods: Sequence[Pod] = ()
    """Those that are on the node, and Ceph's that wait for it."""
    replicas: Sequence[LonghornReplica] = ()
    volumes: Sequence[LonghornVolume] = ()
    daemon_sets: Sequence[DaemonSet] = ()
    unreadable: Mapping[Guard, str] = field(default_factory=dict)
    own_host: str = ""
    """This process's host name: its pod's name or, outside a pod, its machine's."""


@dataclass(frozen=True)
class Hold:
    guard: Guard
    reason: Reason
    cause: str
    until: datetime | None = None

    @property
    def message(self) -> str:
        return f"guard {self.guard}: {self.cause}"

    @property
    def blind(self) -> bool:
        return self.reason is Reason.GUARD_UNREADABLE

    @property
    def wakes(self) -> bool:
        """Whether a machine that is lost under this hold is woken again."""
        return self.reason in _WORTH_WAKING


def _some(names: list[str]) -> str:
    return min(names) + (f" and {len(names) - 1} more" if len(names) > 1 else "")


def _short(host: str) -> str:
    """One machine may be NAS to itself and nas.homelab.local to Kubernetes."""
    name = host.lower().partition(".")[0]
    return host if name.isdigit() else name  # a Node may be named by its address


def _is_operator(pod: Pod) -> bool:
    return pod.labels.get(_APP_NAME) == keys.APP and not pod.daemon_set


def _is_autoscaler(pod: Pod) -> bool:
    # Its Helm chart puts the cloud provider's name in front.
    names = (pod.labels.get(key, "") for key in (_APP_NAME, "app", "k8s-app"))
    return any(name.endswith("cluster-autoscaler") for name in names)


def _is_ceph(pod: Pod) -> bool:
    return pod.labels.get("app") in CEPH_APPS


def matters(pod: Pod, own_host: str) -> bool:
    return _is_operator(pod) or _is_autoscaler(pod) or _is_ceph(pod) or pod.name == own_host


def hostname_of(node_name: str, node: Node | None) -> str:
    return node.labels.get(keys.HOSTNAME, node_name) if node else node_name


def awaited_host(pod: Pod) -> str | None:
    """The hostname label that an unscheduled Ceph pod is pinned to: its data is there."""
    pinned = pod.spec.node_selector.get(keys.HOSTNAME)
    return pinned if _is_ceph(pod) and not pod.spec.node_name else None


def _pods(facts: Facts, test: Callable[[Pod], bool]) -> list[str]:
    found = (pod for pod in facts.pods if not pod.finished and test(pod))
    return [f"{pod.metadata.namespace}/{pod.name}" for pod in found]


def _holds(facts: Facts) -> Iterator[Hold]:
    node = facts.node
    hostname = hostname_of(facts.node_name, node)
    if node and any(role in node.labels or node.taint(role) for role in _ROLES):
        yield Hold(Guard.CONTROL_PLANE, Reason.CONTROL_PLANE, "the node is in the control plane")

    if found := _pods(facts, lambda pod: _is_operator(pod) or pod.name == facts.own_host):
        yield Hold(Guard.OPERATOR, Reason.HOSTS_OPERATOR, f"it runs the pod {_some(found)}")
    elif _short(facts.own_host) in map(_short, (facts.node_name, hostname)):
        yield Hold(Guard.OPERATOR, Reason.HOSTS_OPERATOR, "it runs this very process")

    if found := _pods(facts, _is_autoscaler):
        cause = f"it runs the pod {_some(found)}"
        yield Hold(Guard.CLUSTER_AUTOSCALER, Reason.HOSTS_AUTOSCALER, cause)

    if found := [r.name for r in facts.replicas if r.node == facts.node_name]:
        yield Hold(Guard.LONGHORN, Reason.LONGHORN, f"it holds the replica {_some(found)}")
    if found := [v.name for v in facts.volumes if v.node == facts.node_name]:
        yield Hold(Guard.LONGHORN, Reason.LONGHORN, f"it has attached the volume {_some(found)}")

    if found := _pods(facts, _is_ceph):
        yield Hold(Guard.ROOK_CEPH, Reason.ROOK_CEPH, f"it is the home of the pod {_some(found)}")

    for daemon_set in facts.daemon_sets:
        yield from _kured(daemon_set, facts.node_name)

    for guard, problem in facts.unreadable.items():
        yield _blind(guard, problem)


def _blind(guard: Guard, problem: str) -> Hold:
    cause = f"it cannot read its facts ({problem[:400]}); mend that, or switch it off in --config"
    return Hold(guard, Reason.GUARD_UNREADABLE, cause)


def _kured(daemon_set: DaemonSet, node_name: str) -> list[Hold]:
    where = f"DaemonSet {daemon_set.metadata.namespace}/{daemon_set.name}"
    holds = []
    try:
        value = json.loads(daemon_set.annotations.get(keys.KURED_LOCK, '{"locks": []}'))
        # With --concurrency above 1 there is a list of locks.
        for lock in (value["locks"] or ()) if "locks" in value else (value,):
            if lock["nodeID"] == node_name:
                until = None
                if lifetime := timedelta(microseconds=max(lock.get("TTL", 0), 0) / 1000):
                    until = datetime.fromisoformat(lock["created"]).astimezone(UTC) + lifetime
                cause = f"it is being rebooted, says the lock on {where}"
                holds.append(Hold(Guard.KURED, Reason.KURED_LOCK, cause, until))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return [_blind(Guard.KURED, f"the annotation {keys.KURED_LOCK} on {where} is not a lock")]
    return holds


def guard_holds(facts: Facts, enabled: Collection[Guard], now: datetime) -> tuple[Hold, ...]:
    found = (hold for hold in _holds(facts) if hold.guard in enabled)
    return tuple(hold for hold in found if hold.until is None or hold.until > now)


def overrides(annotations: Mapping[str, object]) -> set[str]:
    return {name.strip() for name in str(annotations.get(keys.OVERRIDE_GUARDS, "")).split(",")} - {
        ""
    }


def in_force(found: Sequence[Hold], claim: Claim | None) -> list[Hold]:
    """The holds that the claim's annotation does not override, those that are certain first."""
    names = overrides(claim.annotations) if claim else set()
    kept = (hold for hold in found if not names & {hold.guard, ALL_GUARDS})
    return sorted(kept, key=lambda hold: hold.blind)
