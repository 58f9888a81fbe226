"""`homelab-autoscaler validate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autoscaler.api.keys import DEFAULT_NAMESPACE

if TYPE_CHECKING:
    from autoscaler.policy.reserved_keys import Taken


def _taken(file: Path) -> "Taken":
    """The keys that the modules write. What would stop the operator's start stops this too."""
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
    help="For objects that name none.",
)
@click.option("--output", "-o", type=click.Choice(["text", "json"]), default="text")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The operator's, or the chart's values. A module that is on reserves keys.",
)
def validate(paths: tuple[Path, ...], namespace: str, output: str, config: Path | None) -> None:
    """Check slots, Groups and claims with no cluster, and show each group's template.

    A PATH is a file, a directory, or - for standard input. Exits 1 if there are errors.
    """
    from autoscaler.validate import check, documents, report

    taken = _taken(config) if config else frozenset()
    result = check.everything(documents.read(paths), namespace, taken)
    shown = (
        json.dumps(report.as_json(result), indent=2) if output == "json" else report.as_text(result)
    )
    click.echo(shown)
    if result.errors:
        raise SystemExit(1)
