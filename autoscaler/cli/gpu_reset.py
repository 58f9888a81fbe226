"""The command `homelab-autoscaler gpu-reset`, which a GPUReset's Job runs."""

import re
from pathlib import Path

import click

_GPU = r"GPU-[0-9a-f-]+|[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f]"


@click.command("gpu-reset", context_settings={"show_default": True})
@click.option(
    "--gpus",
    envvar="NVIDIA_GPU_RESETS",
    show_envvar=True,
    default="",
    help="The GPUs to reset, as UUIDs or PCI bus ids separated by commas. By default, all.",
)
@click.option(
    "--driver-root",
    envvar="DRIVER_ROOT",
    show_envvar=True,
    default="/",
    help="Where the NVIDIA driver is installed. Unless it is /, nvidia-smi runs chrooted there.",
)
@click.option(
    "--syslog/--no-syslog",
    envvar="WRITE_SYSLOG_EVENT",
    show_envvar=True,
    help="Write a line to syslog for each GPU that is reset.",
)
@click.option(
    "--syslog-socket",
    type=click.Path(path_type=Path),
    default="/run/systemd/journal/dev-log",
    help="The socket that --syslog writes to.",
)
def gpu_reset(gpus: str, driver_root: str, syslog: bool, syslog_socket: Path) -> None:
    """Reset this machine's GPUs with nvidia-smi.

    No process may have the GPUs open. The Job of a GPUReset object runs this command, after the
    janitor has stopped the GPU Operator's services on the node.
    """
    wanted = [gpu.strip() for gpu in gpus.split(",")] if gpus.strip() else []
    for gpu in wanted:
        if not re.fullmatch(_GPU, gpu, re.IGNORECASE):
            raise click.UsageError(f"--gpus: {gpu!r} is no GPU: write GPU-<uuid> or 0000:01:00.0")
    if not driver_root.startswith("/"):
        raise click.UsageError(f"--driver-root: {driver_root!r} must be an absolute path")
    from autoscaler.janitor.nvidia_smi import ResetError, reset_gpus

    try:
        uuids = reset_gpus(wanted, driver_root, syslog_socket if syslog else None)
    except ResetError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"reset {', '.join(uuids)}")
