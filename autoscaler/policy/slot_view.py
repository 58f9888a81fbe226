"""Everything that is known about one slot at one moment, and what follows from it."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from autoscaler.api import keys
from autoscaler.api.claim import Call, Claim, ClaimPhase, Direction
from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.dra import ResourceSlice
from autoscaler.api.group import Group, GroupSpec
from autoscaler.api.lock import Lock
from autoscaler.api.reasons import BOOT_FAILURES, ConditionType, Reason
from autoscaler.api.scalars import format_time
from autoscaler.api.slot import LastClaim, Slot, SlotPhase
from autoscaler.policy import guards, node_marks
from autoscaler.policy.conditions import StatusReason
from autoscaler.policy.node_metadata import Declaration
from autoscaler.policy.reserved_keys import Taken

_DEFAULT_SETTINGS = GroupSpec()
_PROGRESS = {ClaimPhase.READY: 0, ClaimPhase.BOOTING: 1, ClaimPhase.PENDING: 2}


@dataclass(frozen=True)
class SlotView:
    slot: Slot
    group: Group | None = None
    node: Node | None = None
    claims: tuple[Claim, ...] = ()
    jobs: tuple[Job, ...] = ()
    power_pods: tuple[Pod, ...] = ()
    lock: Lock | None = None
    guard_holds: tuple[guards.Hold, ...] = ()
    taken: Taken = frozenset()
    slices: tuple[ResourceSlice, ...] | None = None
    """None where they are not known."""
    plugin_pods: tuple[Pod, ...] | None = None
    """The node's pods that may be device plugins or DRA drivers. None where they are not known."""

    @property
    def settings(self) -> GroupSpec:
        return self.group.spec if self.group else _DEFAULT_SETTINGS

    @cached_property
    def declaration(self) -> Declaration:
        return Declaration.of(self.slot.spec, self.settings.node_readiness_taints, self.taken)

    # Claims.

    @cached_property
    def live_claim(self) -> Claim | None:
        """The claim that counts. Should there be several, the one that got furthest."""
        live = (claim for claim in self.claims if claim.live)
        return min(
            live, key=lambda c: (_PROGRESS[c.phase], not c.has_finalizer, c.seniority), default=None
        )

    @cached_property
    def leaving_claim(self) -> Claim | None:
        """A claim that is no longer live and still has work to do on the machine."""
        begun = (c for c in self.claims if c.state.started_at or c.spec.stop)
        leaving = (c for c in begun if c.has_finalizer and not c.live)
        return min(leaving, key=lambda claim: claim.seniority, default=None)

    @property
    def acting_claim(self) -> Claim | None:
        """The one claim that may act on the machine now."""
        return self.leaving_claim or self.live_claim

    @property
    def last_claim(self) -> LastClaim | None:
        return self.slot.status.last_claim if self.slot.status else None

    # The machine.

    @property
    def reporting(self) -> bool:
        return self.node is not None and self.node.reporting

    @property
    def boot_id(self) -> str:
        return self.node.status.node_info.boot_id if self.node else ""

    @property
    def stopping_since(self) -> datetime | None:
        return node_marks.stopping_since(self.node) if self.node else None

    @property
    def up(self) -> bool:
        """Whether the kubelet reports, from a boot that has not been told to stop."""
        return self.reporting and not self.stopping_since

    @property
    def parked(self) -> bool:
        return self.node is not None and node_marks.is_parked(self.node)

    @cached_property
    def asleep(self) -> bool:
        return self.node is not None and node_marks.is_asleep(self.node)

    @property
    def foreign_cordon(self) -> bool:
        seen_before = self.slot.has_condition(ConditionType.CORDONED)
        return self.node is not None and node_marks.cordoned_by_others(self.node, seen_before)

    def jobs_for(self, direction: Direction) -> list[Job]:
        return [job for job in self.jobs if job.labels.get(keys.JOB_TYPE) == direction]

    def active_job(self, direction: Direction) -> str | None:
        """The name of a Job whose pod runs, or still can."""
        names = [job.name for job in self.jobs_for(direction) if not job.verdict]
        names += [
            next((owner.name for owner in pod.metadata.owner_references), pod.name)
            for pod in self.power_pods
            if not pod.finished and pod.labels.get(keys.JOB_TYPE) == direction
        ]
        return min(names, default=None)

    # The janitor.

    @property
    def janitor_work(self) -> StatusReason | None:
        claim = self.acting_claim
        by = self.lock.holder if self.lock else None
        if claim and not by and (claim.rebooting or (claim.stop and not claim.final)):
            by = claim.stop.by if claim.stop else claim.spec.requested_by
        return (
            StatusReason(Reason.JANITOR_AT_WORK, f"{by} is at work on the machine") if by else None
        )

    @property
    def terminated(self) -> StatusReason | None:
        for claim in self.claims:
            if claim.terminated and claim.stop:
                return StatusReason(
                    Reason.TERMINATED,
                    f"{claim.stop.by} took the machine out of scale-ups: "
                    f"to put it back, delete the NodeClaim {claim.name}, or wake it by hand",
                )
        return None

    # Staying on.

    @property
    def holds_in_force(self) -> list[guards.Hold]:
        return guards.in_force(self.guard_holds, self.acting_claim)

    @property
    def guarded(self) -> StatusReason | None:
        """Why nobody, not even a person who deletes the claim, gets the machine powered off."""
        if not (holds := self.holds_in_force):
            return None
        return StatusReason(holds[0].reason, "; ".join(hold.message for hold in holds))

    def scale_down_blocker(self, now: datetime) -> StatusReason | None:
        """Why cluster-autoscaler must leave the machine on."""
        claim = self.live_claim
        if claim is None and not self.up:
            return None
        found = [self.guarded, self.janitor_work]
        if self.slot.spec.maintenance:
            found.append(StatusReason(Reason.MAINTENANCE, "spec.maintenance is true"))
        if attempt := self.slot.gpu_health.under_way:
            found.append(
                StatusReason(Reason.REMEDIATING, f"{attempt.kind} {attempt.name} is under way")
            )
        if claim and (until := claim.spec.hold_until) and until > now:
            held = f"claim {claim.name} keeps the machine on until {format_time(until)}"
            if cause := claim.annotations.get(keys.CAUSE):
                found.append(
                    StatusReason(
                        Reason.SHUTDOWN_REFUSED, f"{held}, after a refused shutdown: {cause}"
                    )
                )
            else:
                found.append(StatusReason(Reason.HOLD_UNTIL, held))
        whys = list(filter(None, found))
        return (
            StatusReason(whys[0].reason, "; ".join(why.message for why in whys)) if whys else None
        )

    # Waking.

    @property
    def may_wake(self) -> bool:
        """Whether anything but a person may wake the machine."""
        set_aside = self.slot.status is not None and self.slot.status.set_aside is not None
        barred = self.terminated or self.slot.gpu_health.out_of_service
        return not (self.slot.spec.maintenance or self.foreign_cordon or set_aside or barred)

    @cached_property
    def free(self) -> bool:
        """Off for certain, wanted by nobody, and ours to wake."""
        busy = self.acting_claim or self.stopping_since or self.active_job(Direction.SHUTDOWN)
        withdrawing = any(job.deleting for job in self.jobs if not job.verdict)
        # One replica's cache may have the slot's status before the claim that caused it.
        settled = self.slot.status is None or self.slot.status.phase is SlotPhase.OFF
        return (
            self.may_wake and settled and not (self.reporting or busy or withdrawing or self.lock)
        )

    @property
    def owed_a_wake(self) -> bool:
        """Whether the machine was lost under a guard, and no wake since has brought it back."""
        last = self.last_claim
        if last is None or last.released_at or not any(hold.wakes for hold in self.guard_holds):
            return False
        retry = last.call == Call.HOLD and last.reason in BOOT_FAILURES
        return self.free and (last.reason == Reason.MACHINE_GONE or retry)
