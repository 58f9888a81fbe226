"""Runs `migrate --cluster`: it checks the cluster, saves a backup and carries out the plan."""

import asyncio
import os
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import click
import yaml

from autoscaler.api import keys
from autoscaler.api.meta import Json
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError, ConfigError, ConflictError, NotFoundError
from autoscaler.migrate import discover, plan, preflight
from autoscaler.validate.check import OLD_VERSION
from autoscaler.validate.report import count, printable

# The API server takes a moment to serve a new version, and to forget a deleted webhook.
_RETRY_SECONDS = 20


def _print(line: str) -> None:
    click.echo(printable(line), err=True)


def _back_up(survey: discover.Survey, directory: Path, now: datetime) -> str:
    """Save the old objects to a new file, and return its name.

    Only the file's owner can read it, because a power pod's arguments may hold a password.
    """
    nodes = filter(None, map(survey.node_of, survey.slots))
    items = [*survey.crds, *survey.objects, *survey.webhooks, *survey.jobs, *nodes]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        prefix = f"{keys.APP}-{now:%Y%m%dT%H%M%SZ}-"
        # Not .yaml, or `migrate --in-place .` would convert the backup too.
        descriptor, name = tempfile.mkstemp(".yaml.bak", prefix, directory)
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            yaml.safe_dump_all(items, file, sort_keys=False)
            file.flush()
            os.fsync(descriptor)
    except OSError as error:
        raise click.ClickException(
            f"cannot save a backup in {directory}: {error.strerror}: name another --backup-dir. "
            "Nothing was changed"
        ) from error
    return name


async def _apply_as_helm(client: Client, write: plan.Write) -> Json:
    """Apply an object on the server as Helm would, and leave Helm as its only field manager."""
    query = {"fieldManager": plan.HELM, "force": "true"}
    response = await client.patch(write.path, write.body, "apply", query)
    # Helm 4 applies on the server, and any other manager would make its install a conflict.
    entries = response["metadata"]["managedFields"]
    kept = [
        entry
        for entry in entries
        if entry.get("subresource")
        or (entry["manager"], entry["operation"]) == (plan.HELM, "Apply")
    ]
    if kept == entries:
        return response
    return await client.patch(write.path, {"metadata": {"managedFields": kept}})


async def _send(client: Client, write: plan.Write, version: str | None) -> Json:
    """Send one write. A patch is made conditional on the resourceVersion, if one is given."""
    if write.verb == "apply":
        return await _apply_as_helm(client, write)
    if write.verb == "delete":
        try:
            return await client.delete(write.path, write.body)
        except NotFoundError:
            return {}
    metadata = {
        **write.body.get("metadata", {}),
        **({"resourceVersion": version} if version else {}),
    }
    return await client.patch(write.path, {**write.body, "metadata": metadata})


async def carry_out(client: Client, step: plan.Step) -> None:
    """Send a step's writes in order, and retry each while the API server is not ready for it."""
    version = step.version
    for write in step.writes:
        deadline = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                response = await _send(client, write, version)
                break
            except ApiError as error:
                if error.status not in (404, 429, 500, 503) or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.2)
        version = version and response["metadata"]["resourceVersion"]


async def _convert(
    client: Client, namespace: str, release: str, backups: Path, dry_run: bool
) -> None:
    survey, now = await discover.take(client), datetime.now(UTC)
    if not survey.crds:
        _print(f"Nothing to do: the cluster at {client.server} has no {keys.DOMAIN}/{OLD_VERSION}")
        return
    findings = preflight.find(survey, namespace, now)
    errors = sum(not finding.warning for finding in findings)
    steps = list(plan.steps(survey, release, namespace))
    for line in (line for step in steps for line in step.lines) if dry_run else ():
        _print(f"plan: {line}")
    for finding in sorted(findings, key=lambda finding: not finding.warning):
        _print(f"{'warning' if finding.warning else 'error'}: {finding}")
    if errors:
        _print(f"{count(errors, 'error')}, so nothing was changed")
        raise SystemExit(1)
    if dry_run:
        _print("Nothing is in the way. This was a dry run, so nothing was changed")
        return
    _print(f"Saved the old objects in {_back_up(survey, backups, now)}")
    for step in steps:
        await carry_out(client, step)
        for line in step.lines:
            _print(line)
    _print(
        f"Converted {count(len(survey.objects), 'object')}. "
        "Now uninstall the Go operator, and then install the chart"
    )
    # The garbage collector keeps asking for each object under the version that it first saw.
    _print(
        "Restart kube-controller-manager when it suits you: "
        "until then, a foreground deletion of one of these objects never ends"
    )


async def convert(
    kubeconfig: Path | None,
    context: str | None,
    namespace: str,
    release: str,
    backups: Path,
    dry_run: bool,
) -> None:
    """Convert the cluster, or with `dry_run` only print the plan. Errors end with a remedy."""
    try:
        async with Client.connect(kubeconfig, context) as client:
            await _convert(client, namespace, release, backups, dry_run)
    except ConfigError as error:
        raise click.ClickException(str(error)) from error
    except ApiError as error:
        if isinstance(error, ConflictError):
            remedy = "something else writes to it, so suspend Argo CD or Flux"
        elif error.status in (401, 403):
            remedy = "use a cluster administrator's --kubeconfig"
        else:
            remedy = (
                "fix what the API server reports"
                if error.status
                else "check the kubeconfig and the network"
            )
        raise click.ClickException(
            printable(f"{error}: {remedy}, and run this again. It carries on where it stopped")
        ) from error
