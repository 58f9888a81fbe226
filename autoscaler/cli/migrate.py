"""The command `homelab-autoscaler migrate`."""

import re
from pathlib import Path

import click
from click.core import ParameterSource

from autoscaler.api.keys import APP
from autoscaler.cli import options

_CLUSTER_ONLY = ("kubeconfig", "context", "namespace", "release", "backup_dir", "dry_run")


def _release_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,51}[a-z0-9])?", text):
        raise ValueError(
            f"{text!r} is not a release: use up to 53 lower-case letters, digits and dashes"
        )
    return text


@click.command(context_settings={"show_default": True})
@click.argument(
    "paths",
    metavar="[PATH]...",
    nargs=-1,
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
)
@click.option(
    "--in-place", "-i", is_flag=True, help="Rewrite the files, instead of printing the result."
)
@click.option(
    "--cluster", is_flag=True, help="Convert the CRDs and objects in the cluster, instead of files."
)
@options.target
@click.option(
    "--release",
    default=APP,
    type=_release_name,
    metavar="NAME",
    help="With --cluster: the name of the Helm release that you will install, to own the CRDs.",
)
@click.option(
    "--backup-dir",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="With --cluster: the directory in which the old objects are saved first.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="With --cluster: only print the plan, and anything that stands in its way.",
)
def migrate(
    paths: tuple[Path, ...],
    in_place: bool,
    cluster: bool,
    target: options.Target,
    release: str,
    backup_dir: Path,
    dry_run: bool,
) -> None:
    """Convert the Go operator's manifests, or its cluster.

    This rewrites slots and Groups from v1alpha1 to v2alpha1. A PATH is a file, a directory, or -
    for standard input. The converted manifests are printed, unless you add --in-place. With
    --cluster, the objects in the cluster are converted instead.

    Each change is reported on standard error. If anything cannot be converted, nothing is written
    and the exit code is 1.
    """
    if cluster:
        if paths or in_place:
            raise click.UsageError("--cluster takes no PATH and no --in-place: run the two apart")
        import asyncio

        from autoscaler.migrate.cluster import convert

        asyncio.run(
            convert(
                target.kubeconfig, target.context, target.namespace, release, backup_dir, dry_run
            )
        )
        return
    for name in _CLUSTER_ONLY:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(
                f"--{name.replace('_', '-')} is for --cluster: add that, or leave it out. "
                "Without --in-place, files are only printed"
            )
    if not paths:
        raise click.UsageError("name a PATH, or add --cluster")
    if in_place and Path("-") in paths:
        raise click.UsageError("standard input cannot be rewritten: drop --in-place")
    from autoscaler.migrate import files

    files.migrate(paths, in_place)
