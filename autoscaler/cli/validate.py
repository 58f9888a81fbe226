"""The command `homelab-autoscaler validate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autoscaler.api.keys import DEFAULT_NAMESPACE

if TYPE_CHECKING:
    from autoscaler.policy.reserved_keys import Taken


def _keys_reserved_by_modules(file: Path) -> "Taken":
    """Return the Node keys that the modules enabled in a config file write.

    A config that would stop the operator from starting ends this command too.
    """
    from autoscaler.policy.reserved_keys import taken_by_modules
    from autoscaler.runtime import log
    from autoscaler.runtime.address import StartupError
    from autoscaler.validate.config import load

    log.configure("warning", as_json=False)
    try:
        return taken_by_modules(load(file))
    except StartupError as error:
        raise click.ClickException(str(error)) from error


@click.command()
@click.argument(
    "paths",
    metavar="PATH...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
)
@click.option(
    "--namespace",
    envvar="HOMELAB_AUTOSCALER_NAMESPACE",
    default=DEFAULT_NAMESPACE,
    show_default=True,
    help="The namespace to assume for objects that name none.",
)
@click.option(
    "--output",
    "-o",
    type=click.Choice(["text", "json"]),
    default="text",
    help="Print text for people (the default), or JSON for scripts.",
)
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your chart values or the operator's config file. It is checked too, and slots may "
    "then not declare the keys that an enabled module, such as the labeler, writes.",
)
def validate(paths: tuple[Path, ...], namespace: str, output: str, config: Path | None) -> None:
    """Check your manifests, without a cluster.

    This checks slots, Groups and claims as the API server and the webhook would. It also prints
    each group's template: the example node by which cluster-autoscaler judges whether a pod fits.

    A PATH is a file, a directory, or - for standard input. The exit code is 1 if there are errors.
    """
    from autoscaler.validate import check, documents, report

    taken = _keys_reserved_by_modules(config) if config else frozenset()
    result = check.everything(documents.read(paths), namespace, taken)
    text = (
        json.dumps(report.as_json(result), indent=2) if output == "json" else report.as_text(result)
    )
    click.echo(text)
    if result.errors:
        raise SystemExit(1)
