"""The command `homelab-autoscaler gpu-monitor`."""

from pathlib import Path

import click

from autoscaler.api.keys import DEFAULT_NAMESPACE
from autoscaler.cli import options
from autoscaler.cli.extras import needs_extra
from autoscaler.runtime.address import Address, StartupError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("gpu-monitor", context_settings={"show_default": True})
@options.kubeconfig
@click.option(
    "--config",
    "file",
    type=_FILE,
    help="A YAML file of settings, with the same keys as the chart's values.",
)
@click.option(
    "--node-name",
    envvar="NODE_NAME",
    show_envvar=True,
    help="The name of this machine's Kubernetes Node.",
)
@click.option(
    "--bind-address",
    type=Address.parse,
    default="127.0.0.1:2112",
    metavar="HOST:PORT",
    help="Where to serve /healthz and /metrics.",
)
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="/var/run/nvsentinel",
    help="The directory in which the monitor saves its state across restarts.",
)
@click.option(
    "--boot-id-file",
    type=_FILE,
    default="/proc/sys/kernel/random/boot_id",
    help="The file with this boot's id. When it changes, earlier driver errors (Xids) are dropped.",
)
@click.option(
    "--wait-for-dcgm",
    is_flag=True,
    help="Only wait until NVIDIA's DCGM answers, and then exit without reporting anything.",
)
def gpu_monitor(
    kubeconfig: Path | None,
    file: Path | None,
    node_name: str | None,
    bind_address: Address,
    state_dir: Path,
    boot_id_file: Path,
    wait_for_dcgm: bool,
) -> None:
    """Report this machine's GPU faults on its Node.

    This polls the NVIDIA GPUs, and writes each fault as a node condition. The chart runs it as a
    DaemonSet when global.gpuHealthMonitor.enabled is true.
    """
    import re
    from functools import partial

    from autoscaler.api.scalars import OBJECT_NAME
    from autoscaler.gpuhealth.monitor.factory import create_source
    from autoscaler.runtime import log
    from autoscaler.validate.config import load

    try:
        config = load(file)
        log.configure("debug" if config.gpu_monitor.verbose else "info", as_json=False)
        if wait_for_dcgm:
            from autoscaler.gpuhealth.monitor import startup_gate

            startup_gate.run(config)
            return
        if not (node_name and re.fullmatch(OBJECT_NAME, node_name)):
            raise click.UsageError("--node-name: name this machine's Node, here or in $NODE_NAME")
        with needs_extra("gpu"):
            source = create_source(config)
    except StartupError as error:
        raise click.ClickException(str(error)) from error

    from autoscaler.gpuhealth.monitor.main import monitor

    work = partial(
        monitor,
        source=source,
        mode=config.global_.dcgm.mode,
        settings=config.gpu_monitor,
        node_name=node_name,
        address=bind_address,
        state_dir=state_dir,
        boot_id=boot_id_file.read_text(errors="replace").strip(),
    )
    options.Target(kubeconfig, None, DEFAULT_NAMESPACE).run(work, StartupError)
