"""The command `homelab-autoscaler status`."""

import click

from autoscaler.cli import options


@click.command()
@options.target
@options.output
@click.option(
    "--watch", "-w", is_flag=True, help="Print the status again at each change, until Ctrl-C."
)
@click.option(
    "--devices",
    is_flag=True,
    help="List each machine's GPUs and other devices instead, even while it sleeps.",
)
def status(target: options.Target, output: str, watch: bool, devices: bool) -> None:
    """Show the state of every group and machine.

    For each slot this shows its phase, what keeps its machine on, and what sleep has saved.
    """
    if devices and watch:
        raise click.UsageError("--devices cannot be watched: leave out --watch")
    from autoscaler.console import devices as inventory
    from autoscaler.console import status

    show = inventory.show if devices else status.watch if watch else status.show
    target.run(lambda client: show(client, target.namespace, output == "json"))
