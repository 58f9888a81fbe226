"""`wake` and `sleep`. Both go through claims, and check every slot before they change one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import click

from autoscaler.api import keys
from autoscaler.api.claim import Claim, ClaimPhase, Request
from autoscaler.api.config import ALL_GUARDS
from autoscaler.api.reasons import ConditionType, Reason
from autoscaler.api.scalars import format_duration, format_time
from autoscaler.api.slot import Health, Slot, SlotPhase
from autoscaler.console import plain, print_json
from autoscaler.console.snapshot import Snapshot
from autoscaler.console.status import UNSEEN, describe
from autoscaler.kube import objects
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError, ConflictError, NotFoundError
from autoscaler.policy import claims
from autoscaler.policy.conditions import read_condition
from autoscaler.policy.slot_view import SlotView
from autoscaler.runtime.clock import wall_clock

# These keep cluster-autoscaler away, and not a person.
_SOFT_HOLDS = (Reason.HOLD_UNTIL, Reason.SHUTDOWN_REFUSED)
_TRIES = 5


@dataclass(frozen=True)
class Progress:
    text: str
    done: bool = False
    failed: bool = False


def waking(view: SlotView, name: str | None) -> Progress:
    claim = next((claim for claim in view.claims if claim.name == name), None)
    if claim is None or claim.deleting:
        return Progress(f"someone has deleted claim {name}", failed=True)
    if claim.final:
        return Progress(f"{claim.state.reason}: {claim.message}", failed=True)
    last = view.last_claim
    shown = last is not None and (last.name, last.phase) == (name, ClaimPhase.READY)
    return Progress(claim.message or UNSEEN, done=shown and claim.phase is ClaimPhase.READY)


def sleeping(view: SlotView, name: str | None) -> Progress:
    """The claim goes with its last word, and the slot's status keeps that."""
    status, last = view.slot.status, view.last_claim
    if claim := next((claim for claim in view.claims if claim.name == name), None):
        return Progress(claim.message or UNSEEN)
    ready = read_condition(status, ConditionType.READY)
    if status is None or ready is None:
        return Progress(UNSEEN)
    if status.phase is SlotPhase.OFF:
        lost = status.health is Health.LOST and name is not None
        return Progress(f"{'lost' if lost else 'off'}: {ready.message}", done=not lost, failed=lost)
    if (heir := view.live_claim) and heir.name != name:
        wanted = f"claim {heir.name} wants it on, for {heir.spec.requested_by or 'someone'}"
        return Progress(heir.annotations.get(keys.CAUSE, wanted), failed=True)
    return Progress((last and last.message) or ready.message)


def _check_no_maintenance(slot: Slot) -> None:
    if slot.spec.maintenance:
        raise click.ClickException(
            f"slot {slot.name} is in maintenance, so its power is left alone: "
            "set spec.maintenance to false first"
        )


class Switch:
    def __init__(self, namespace: str, as_json: bool, patience: timedelta | None) -> None:
        self._namespace = namespace
        self._as_json = as_json
        self._patience = patience

    def _say(self, slot: str, text: str) -> None:
        click.echo(plain(f"{slot}: {text}"), err=self._as_json)

    async def wake(self, client: Client, names: Sequence[str], hold: timedelta | None) -> None:
        """With no names, every slot."""
        async with Snapshot.open(client, self._namespace) as snapshot:
            slots = [snapshot.find(name) for name in names]
            for slot in slots:
                _check_no_maintenance(slot)
            for slot in [] if names else sorted(snapshot.slots, key=lambda slot: slot.name):
                if slot.spec.maintenance:
                    self._say(slot.name, "left out, as it is in maintenance")
                else:
                    slots.append(slot)
            if not slots:
                raise click.ClickException(f"the namespace {self._namespace} has no slot to wake")
            by = await _user(client)
            await self._each(
                snapshot, slots, lambda view: self._claim(client, snapshot, view, hold, by), waking
            )

    async def _claim(
        self, client: Client, snapshot: Snapshot, view: SlotView, hold: timedelta | None, by: str
    ) -> str:
        now = wall_clock()
        until = now + hold if hold else None
        if claim := view.live_claim:
            # Someone else may count on a longer hold.
            until = max(filter(None, (until, claim.spec.hold_until)), default=None)
            await objects.update(client, claim, claim.but(spec=claim.spec.but(hold_until=until)))
        else:
            claim = claims.new_claim(view, Request(), now, snapshot.claims.get, until, by=by)
            # The finalizer is the operator's to add: it may not be there to take it off.
            manifest = claims.without_finalizer(claim).manifest()
            snapshot.claims.remember(
                await client.create(Claim.resource.path(self._namespace), manifest)
            )
        held = until and until > now and f"until {format_time(until)}"
        self._say(view.slot.name, f"claim {claim.name} wants it on {held or 'until it is idle'}")
        for closed in (ConditionType.CORDONED, ConditionType.GPU_UNHEALTHY):
            if why := read_condition(view.slot.status, closed):
                self._say(view.slot.name, f"it will take no pods: {why.message}")
        return claim.name

    async def sleep(self, client: Client, names: Sequence[str], override_guards: bool) -> None:
        async with Snapshot.open(client, self._namespace) as snapshot:
            slots = [snapshot.find(name) for name in names]
            for slot in slots:
                _check_no_maintenance(slot)
                held = read_condition(slot.status, ConditionType.HELD)
                if held and held.reason not in _SOFT_HOLDS and not override_guards:
                    raise click.ClickException(
                        plain(f"slot {slot.name} stays on: {held.message}: ")
                        + "if you are sure, add --override-guards"
                    )
                if slot.status is None or (held and not snapshot.view(slot).acting_claim):
                    raise click.ClickException(
                        f"slot {slot.name} has no claim to delete, as {UNSEEN}: "
                        "check that the operator runs"
                    )
            await self._each(
                snapshot, slots, lambda view: self._release(client, view, override_guards), sleeping
            )

    async def _release(self, client: Client, view: SlotView, override_guards: bool) -> str | None:
        name = view.slot.name
        if (claim := view.live_claim or view.leaving_claim) is None:
            self._say(name, "no claim wants it on")
            return None
        if override_guards:
            patch = {"annotations": {keys.OVERRIDE_GUARDS: ALL_GUARDS}, "uid": claim.metadata.uid}
            await client.patch(claim.path(), {"metadata": patch})
        await client.delete(claim.path(), {"preconditions": {"uid": claim.metadata.uid}})
        self._say(name, f"claim {claim.name} is deleted")
        if view.group and view.group.floor:
            self._say(
                name, f"its group has a minSize of {view.group.floor}, which may wake it again"
            )
        return claim.name

    async def _each(
        self,
        snapshot: Snapshot,
        slots: Sequence[Slot],
        act: Callable[[SlotView], Awaitable[str | None]],
        judge: Callable[[SlotView, str | None], Progress],
    ) -> None:
        def view(name: str) -> SlotView:
            return snapshot.view(snapshot.find(name))

        made: dict[str, str | None] = {}
        for name in dict.fromkeys(slot.name for slot in slots):
            for left in reversed(range(_TRIES)):
                try:
                    made[name] = await act(view(name))
                    break
                except (ConflictError, NotFoundError):  # the operator wrote in between
                    if not left:
                        raise
                    await snapshot.change(1)

        seen: dict[str, Progress] = {}
        with suppress(TimeoutError):
            async with asyncio.timeout(self._patience.total_seconds() if self._patience else 0):
                while self._patience is not None and not _over(made, seen):
                    for name in made.keys() - {n for n, p in seen.items() if p.done or p.failed}:
                        progress = judge(view(name), made[name])
                        if name not in seen or progress.text != seen[name].text:
                            self._say(name, progress.text)
                        seen[name] = progress
                    if not _over(made, seen):
                        await snapshot.change()
        if self._as_json:
            now = wall_clock()
            print_json([{**describe(view(n).slot, now), "claim": made[n]} for n in made])
        if self._patience is not None:
            _conclude(made, seen, self._patience)


def _over(made: dict[str, str | None], seen: dict[str, Progress]) -> bool:
    return all(name in seen and (seen[name].done or seen[name].failed) for name in made)


def _conclude(made: dict[str, str | None], seen: dict[str, Progress], patience: timedelta) -> None:
    faults = [
        plain(f"slot {name}: {progress.text}")
        + (
            ""
            if progress.failed
            else f"; that is after {format_duration(patience)}, and it goes on"
        )
        for name in made
        if not (progress := seen.get(name, Progress(UNSEEN))).done
    ]
    if faults:
        raise click.ClickException("\n".join(faults))


async def _user(client: Client) -> str:
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    with suppress(ApiError, KeyError):
        answer = await client.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
        return str(answer["status"]["userInfo"]["username"])
    return "hand"
