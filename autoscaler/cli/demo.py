"""The command `homelab-autoscaler demo`."""

from pathlib import Path

import click

from autoscaler.cli.extras import needs_extra


@click.command()
@click.option(
    "--keep",
    is_flag=True,
    help="Keep the simulated cluster running afterwards, and print its kubeconfig.",
)
@click.option(
    "--bin-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="HOMELAB_AUTOSCALER_LAB_BIN",
    show_envvar=True,
    help="A directory with your own etcd, kube-apiserver, kube-scheduler, "
    "kube-controller-manager and kubectl to run.",
)
def demo(keep: bool, bin_dir: Path | None) -> None:
    """Watch a pod wake a simulated machine.

    This starts a real Kubernetes control plane on 127.0.0.1, which the first run downloads. It does
    not touch your cluster or your machines. A stand-in plays cluster-autoscaler, unless
    CLUSTER_AUTOSCALER_BIN is the path of a real one.
    """
    import asyncio

    with needs_extra("demo"):
        from autoscaler.lab import LabError
        from autoscaler.lab.demo import show

    try:
        asyncio.run(show(keep, bin_dir))
    except LabError as error:
        raise click.ClickException(str(error)) from error
