"""`homelab-autoscaler wake` and `sleep`."""

from datetime import timedelta

import click

from autoscaler.cli import options
from autoscaler.cli.completion import slot_names


def _shared(command: options.Command) -> options.Command:
    for decorate in (
        click.option(
            "--timeout",
            type=options.duration,
            default="30m",
            show_default=True,
            metavar="DURATION",
            help="When --wait gives up. The request stands.",
        ),
        click.option("--wait", is_flag=True, help="Show the progress, and exit 1 if it fails."),
        options.output,
        options.target,
        click.argument("slots", metavar="SLOT...", nargs=-1, shell_complete=slot_names),
    ):
        command = decorate(command)
    return command


@click.command()
@_shared
@click.option("--all", "every", is_flag=True, help="Every slot that is not in maintenance.")
@click.option(
    "--for",
    "hold",
    type=options.duration,
    metavar="DURATION",
    help="Keep it on for this long, such as 2h. Else it sleeps again once it is idle.",
)
def wake(
    target: options.Target,
    slots: tuple[str, ...],
    output: str,
    wait: bool,
    timeout: timedelta,
    every: bool,
    hold: timedelta | None,
) -> None:
    """Wake machines, by making a claim for each."""
    if every == bool(slots):
        raise click.UsageError("name some slots, or else give --all")
    from autoscaler.console.wake_sleep import Switch

    switch = Switch(target.namespace, output == "json", timeout if wait else None)
    target.run(lambda client: switch.wake(client, slots, hold))


@click.command()
@_shared
@click.option("--override-guards", is_flag=True, help="Even if it holds storage or the like.")
def sleep(
    target: options.Target,
    slots: tuple[str, ...],
    output: str,
    wait: bool,
    timeout: timedelta,
    override_guards: bool,
) -> None:
    """Drain machines and shut them down, by deleting their claims."""
    if not slots:
        raise click.UsageError("name a slot")
    from autoscaler.console.wake_sleep import Switch

    switch = Switch(target.namespace, output == "json", timeout if wait else None)
    target.run(lambda client: switch.sleep(client, slots, override_guards))
