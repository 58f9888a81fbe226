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
    """Return the one pod that `[NAME]` or `[NAMESPACE, NAME]` means, or end the command."""
    *namespaces, name = words
    # The name is escaped, so that it cannot become a selector of its own.
    literal = name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
    query = {"fieldSelector": f"metadata.name={literal}"}
    try:
        pods = await list_of(client, PendingPod, next(iter(namespaces), None), query)
    except ApiError as error:
        if error.status == _FORBIDDEN and not namespaces:
            raise click.ClickException(f"{error}: write pod/NAMESPACE/NAME") from error
        raise
    if not pods:
        where = f"the namespace {namespaces[0]}" if namespaces else "any namespace"
        raise click.ClickException(f"there is no pod {name!r} in {where}: check the name")
    if len(pods) > 1:
        choices = " or ".join(f"pod/{pod.full_name}" for pod in pods)
        raise click.ClickException(f"several pods have that name: write {choices}")
    return pods[0]


async def show(client: Client, namespace: str, subject: str, as_json: bool) -> None:
    """Print the explanation of a slot or a pod, named as on the command line."""
    *kind, name = words = subject.split("/")
    about_pod = bool(kind) and kind[0] in ("pod", "pods", "po") and len(kind) <= 2
    if not all(words) or not (about_pod or kind in ([], ["slot"], ["slots"], ["node"])):
        raise click.UsageError(f"cannot explain {subject!r}: {_FORMS}")
    async with Snapshot.open(client, namespace, complete_views=True) as snapshot:
        if about_pod:
            requirements = await read_requirements(client, await _find_pod(client, words[1:]))
            if requirements.pod.device_claims:
                facts = await devices.facts(client)
                explanation = explain_devices.pod(
                    requirements, facts, snapshot.node_groups(), wall_clock()
                )
            else:
                explanation = explain.pod(requirements, snapshot.node_groups(), wall_clock())
        else:
            slot = snapshot.find(name)
            (node_group,) = (
                node_group for node_group in snapshot.node_groups() if node_group.name == slot.group
            )
            on_node = {"fieldSelector": f"spec.nodeName={slot.node_name}"}
            explanation = explain.slot(
                snapshot.view(slot), node_group, await list_of(client, Pod, query=on_node)
            )
    if as_json:
        print_json(explanation.dump())
        return
    click.echo(plain(explanation.summary))
    for reason in explanation.reasons:
        click.echo(plain(f"  - {reason}"))
    for group in explanation.groups or ():
        click.echo(f"\ngroup {group.name} {'can' if group.can_take else 'cannot'} take it:")
        for reason in group.reasons:
            click.echo(plain(f"  - {reason}"))
