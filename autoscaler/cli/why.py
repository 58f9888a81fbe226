"""`homelab-autoscaler why`."""

import click

from autoscaler.cli import options
from autoscaler.cli.completion import slot_names


@click.command()
@click.argument("subject", metavar="SLOT | pod/[NAMESPACE/]NAME", shell_complete=slot_names)
@options.target
@options.output
def why(target: options.Target, subject: str, output: str) -> None:
    """Say why a machine is on or did not come up, or why a pod wakes none.

    A pod is looked for in every namespace, unless its own is given.
    """
    from autoscaler.console import why

    target.run(lambda client: why.show(client, target.namespace, subject, output == "json"))
