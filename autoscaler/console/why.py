"""`why`: fetches a slot or a pod, and prints what `console.explain` says of it."""

import click

from autoscaler.api.core import Pod
from autoscaler.api.scheduling import PendingPod
from autoscaler.console import devices, explain, explain_devices, plain, print_json
from autoscaler.console.snapshot import Snapshot
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError
from autoscaler.kube.objects import list_of
from autoscaler.runtime.clock import wall_clock
from autoscaler.waker.volumes import read_requirements

_FORMS = "write a slot's name, pod/NAME or pod/NAMESPACE/NAME"
_FORBIDDEN = 403


async def _find_pod(client: Client, words: list[str]) -> PendingPod:
    *home, name = words
    # Escaped, so that the name cannot become a selector of its own.
    literal = name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
    query = {"fieldSelector": f"metadata.name={literal}"}
    try:
        found = await list_of(client, PendingPod, next(iter(home), None), query)
    except ApiError as error:
        if error.status == _FORBIDDEN and not home:
            raise click.ClickException(f"{error}: write pod/NAMESPACE/NAME") from error
        raise
    if not found:
        where = f"the namespace {home[0]}" if home else "any namespace"
        raise click.ClickException(f"there is no pod {name!r} in {where}: check the name")
    if len(found) > 1:
        choices = " or ".join(f"pod/{pod.full_name}" for pod in found)
        raise click.ClickException(f"several pods have that name: write {choices}")
    return found[0]


async def show(client: Client, namespace: str, subject: str, as_json: bool) -> None:
    *kind, name = words = subject.split("/")
    about_pod = bool(kind) and kind[0] in ("pod", "pods", "po") and len(kind) <= 2
    if not all(words) or not (about_pod or kind in ([], ["slot"], ["slots"], ["node"])):
        raise click.UsageError(f"cannot explain {subject!r}: {_FORMS}")
    async with Snapshot.open(client, namespace, with_nodes=True) as snapshot:
        if about_pod:
            demand = await read_requirements(client, await _find_pod(client, words[1:]))
            if demand.pod.device_claims:
                facts = await devices.facts(client)
                told = explain_devices.pod(demand, facts, snapshot.node_groups(), wall_clock())
            else:
                told = explain.pod(demand, snapshot.node_groups(), wall_clock())
        else:
            slot = snapshot.find(name)
            (pool,) = (pool for pool in snapshot.node_groups() if pool.name == slot.group)
            there = {"fieldSelector": f"spec.nodeName={slot.node_name}"}
            told = explain.slot(snapshot.view(slot), pool, await list_of(client, Pod, query=there))
    if as_json:
        print_json(told.dump())
        return
    click.echo(plain(told.summary))
    for reason in told.reasons:
        click.echo(plain(f"  - {reason}"))
    for group in told.groups or ():
        click.echo(f"\ngroup {group.name} {'can' if group.can_take else 'cannot'} take it:")
        for reason in group.reasons:
            click.echo(plain(f"  - {reason}"))
