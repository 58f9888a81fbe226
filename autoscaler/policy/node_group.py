"""A group as cluster-autoscaler sees it: its sizes, its boots, and the slot to wake next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from autoscaler.api.claim import Call, Claim, ClaimPhase
from autoscaler.api.group import Group
from autoscaler.api.reasons import BOOT_FAILURES, Reason
from autoscaler.api.slot import Health
from autoscaler.policy.slot_view import SlotView
from autoscaler.policy.template import Template, build_template

_HELD_BACK = (Reason.MAINTENANCE, Reason.GUARD_UNREADABLE, Reason.JANITOR_AT_WORK)


def preference(view: SlotView) -> tuple[bool, float, float, float, str]:
    """Cheapest first, then least recently used, and lost ones last."""
    status, pricing = view.slot.status, view.slot.spec.pricing
    used = status.last_startup_time if status else None
    return (
        status is not None and status.health is Health.LOST,
        pricing.hourly_rate,
        pricing.watts or 0,
        used.timestamp() if used else 0,
        view.slot.name,
    )


@dataclass(frozen=True)
class NodeGroup:
    name: str
    group: Group | None
    members: tuple[SlotView, ...]
    build: Callable[[str, Sequence[SlotView]], Template] = build_template

    @cached_property
    def _claimed(self) -> list[SlotView]:
        return [view for view in self.members if view.claims]

    @cached_property
    def _live(self) -> list[tuple[SlotView, Claim]]:
        return [(view, claim) for view in self._claimed if (claim := view.live_claim)]

    @cached_property
    def _booting(self) -> list[tuple[SlotView, Claim]]:
        return [(view, claim) for view, claim in self._live if claim.phase is not ClaimPhase.READY]

    @cached_property
    def in_service(self) -> list[Claim]:
        ready = [claim for _, claim in self._live if claim.phase is ClaimPhase.READY]
        # A release that may not begin leaves its node in view. Left out of the target, that node
        # would pass for the next one that is asked for, and another would be bought.
        return ready + [
            claim
            for view in self._claimed
            if (claim := view.leaving_claim)
            and claim.state.reason in _HELD_BACK
            and claim not in self.reboots
            and view.up
            and not view.parked
        ]

    @cached_property
    def reboots(self) -> list[Claim]:
        """Their nodes are hidden and still in the target, so cluster-autoscaler waits for them."""
        acting = filter(None, (view.acting_claim for view in self._claimed))
        return [claim for claim in acting if claim.rebooting and claim.call == Call.REBOOT]

    @cached_property
    def requested_boots(self) -> list[Claim]:
        """Unfinished boots that cluster-autoscaler asked for."""
        return [claim for _, claim in self._booting if claim.call == Call.INCREASE_SIZE]

    @cached_property
    def other_boots(self) -> list[Claim]:
        """Unfinished boots that it did not ask for, and can take over."""
        return [
            claim
            for view, claim in self._booting
            if claim.call not in (Call.INCREASE_SIZE, Call.DELETE_NODES, Call.REBOOT)
            and not (view.slot.spec.maintenance or view.foreign_cordon)
            and not view.slot.gpu_health.out_of_service
            # One that waits behind a shutdown is not on its way yet.
            and not (view.leaving_claim and not view.leaving_claim.final)
        ]

    @cached_property
    def failed_boots(self) -> list[Claim]:
        """Its boots that failed, with no other slot to move to, and that it has not yet deleted."""
        return [
            claim
            for view in self._claimed
            for claim in view.claims
            if claim.call == Call.INCREASE_SIZE
            and claim.state.reason in BOOT_FAILURES
            and not (claim.state.replaced_by or view.live_claim)
            and (view.last_claim is None or view.last_claim.name == claim.name)
        ]

    @cached_property
    def free(self) -> list[SlotView]:
        """In the order in which they are woken."""
        return sorted(self.spare, key=preference)

    @cached_property
    def spare(self) -> list[SlotView]:
        """The free slots, unranked."""
        return [view for view in self.members if view.free]

    @property
    def defined(self) -> bool:
        return self.group is not None and not self.group.deleting

    @property
    def listed(self) -> bool:
        return bool(self.members) and (self.defined or self.target > 0)

    @property
    def target(self) -> int:
        return len(self.in_service) + len(self.requested_boots) + len(self.reboots)

    @property
    def max_size(self) -> int:
        """What could be delivered now. A promise that we could not keep backs the group off."""
        return self.target + (len(self.other_boots) + len(self.spare) if self.defined else 0)

    @property
    def min_size(self) -> int:
        # cluster-autoscaler enforces minSize without a look at maxSize.
        wanted = self.group.floor if self.group and self.defined else self.target
        return min(wanted, self.max_size)

    @cached_property
    def template(self) -> Template:
        return self.build(self.name, self.members)
