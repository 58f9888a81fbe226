"""`homelab-autoscaler certificates` and `hand-back`, which the chart's Jobs run."""

from datetime import timedelta
from typing import TYPE_CHECKING

import click

from autoscaler.api.keys import APP
from autoscaler.cli import options
from autoscaler.install import InstallError

if TYPE_CHECKING:
    from autoscaler.kube.client import Client


def _deployment(text: str) -> tuple[str, str]:
    namespace, _, name = text.partition("/")
    if not name:
        raise ValueError(f"{text!r} names no Deployment: write NAMESPACE/NAME")
    return options.namespace_name(namespace), name


@click.command()
@options.target
@click.option(
    "--issue",
    type=options.duration,
    metavar="VALIDITY",
    help="Make the certificates that are missing, damaged or due, good for this long.",
)
@click.option("--webhooks", is_flag=True, help="Write the webhook configurations' caBundle.")
@click.option(
    "--client",
    "caller",
    type=_deployment,
    metavar="NAMESPACE/DEPLOYMENT",
    help="Give this cluster-autoscaler its certificate, and restart it if that has changed.",
)
def certificates(
    target: options.Target,
    issue: timedelta | None,
    webhooks: bool,
    caller: tuple[str, str] | None,
) -> None:
    """Keep the chart's certificates. What is in order is left alone."""
    from autoscaler.install.certificates import CertificateReconciler
    from autoscaler.runtime.clock import wall_clock

    if issue is not None and issue < timedelta(hours=24):
        raise click.UsageError("--issue: that would be due at once: write 24h or more")
    if not (issue or webhooks or caller):
        raise click.UsageError("there is nothing to do: add --issue, --webhooks or --client")

    async def keep(client: "Client") -> None:
        reconciler = CertificateReconciler(client, target.namespace, click.echo)
        if issue:
            await reconciler.issue(issue, wall_clock())
        if webhooks:
            await reconciler.trust_webhooks()
        if caller:
            await reconciler.supply(*caller)

    target.run(keep, InstallError)


@click.command("hand-back", context_settings={"show_default": True})
@options.target
@click.option("--lease-name", default=APP, help="The Lease of the operator's leader.")
@click.option(
    "--timeout",
    type=options.duration,
    default="4m",
    metavar="DURATION",
    help="How long to wait for the operator to stop, and for power pods and shutdowns to end.",
)
@click.option("--janitor", metavar="JSON", help="Free its objects too. Takes its serviceManager.")
def hand_back(
    target: options.Target, lease_name: str, timeout: timedelta, janitor: str | None
) -> None:
    """Take the marks of a removed operator off the Nodes, and its finalizers off the claims.

    Its Jobs that have not started are deleted, and a power pod that runs is waited for. No
    machine's power changes, and declared labels and taints stay.
    """
    from autoscaler.api.janitor_config import ServiceManager
    from autoscaler.install import handback

    try:
        services = ServiceManager.model_validate_json(janitor) if janitor else None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--janitor") from error
    target.run(
        lambda client: handback.hand_back(
            client, target.namespace, lease_name, timeout, click.echo, services
        ),
        InstallError,
    )
