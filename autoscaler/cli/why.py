"""The command `homelab-autoscaler why`."""

import click

from autoscaler.cli import options
from autoscaler.cli.completion import slot_names


@click.command()
@click.argument("subject", metavar="SLOT | pod/[NAMESPACE/]NAME", shell_complete=slot_names)
@options.target
@options.output
def why(target: options.Target, subject: str, output: str) -> None:
    """Explain the state of a machine or a Pending pod.

    For a SLOT, this says who wanted the machine on and what keeps it on, or why it did not come up.
    For a pod, it says why each group can or cannot take it.

    A pod is looked for in every namespace, unless you write pod/NAMESPACE/NAME.
    """
    from autoscaler.console import why

    target.run(lambda client: why.show(client, target.namespace, subject, output == "json"))
