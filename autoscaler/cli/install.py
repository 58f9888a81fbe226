"""The commands `certificates` and `hand-back`, which the chart's Jobs run."""

from datetime import timedelta
from typing import TYPE_CHECKING

import click

from autoscaler.api.keys import APP
from autoscaler.cli import options
from autoscaler.install import InstallError

if TYPE_CHECKING:
    from autoscaler.kube.client import Client


def _parse_deployment(text: str) -> tuple[str, str]:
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
    help="Issue the certificates that are missing, damaged or due for renewal, "
    "valid for this long, such as 8760h.",
)
@click.option(
    "--webhooks",
    is_flag=True,
    help="Make the API server trust the operator's webhooks, by writing their caBundle.",
)
@click.option(
    "--client",
    "caller",
    type=_parse_deployment,
    metavar="NAMESPACE/DEPLOYMENT",
    help="Give this cluster-autoscaler its client certificate, and restart it if that is new.",
)
def certificates(
    target: options.Target,
    issue: timedelta | None,
    webhooks: bool,
    caller: tuple[str, str] | None,
) -> None:
    """Issue and renew the operator's TLS certificates.

    The chart's Jobs run this for you. A certificate that is in order is left alone, so the command
    is safe to repeat.
    """
    from autoscaler.install.certificates import CertificateReconciler
    from autoscaler.runtime.clock import wall_clock

    if issue is not None and issue < timedelta(hours=24):
        raise click.UsageError(
            "--issue: a certificate this short would be due for renewal at once: write 24h or more"
        )
    if not (issue or webhooks or caller):
        raise click.UsageError("there is nothing to do: add --issue, --webhooks or --client")

    async def reconcile(client: "Client") -> None:
        reconciler = CertificateReconciler(client, target.namespace, click.echo)
        if issue:
            await reconciler.issue(issue, wall_clock())
        if webhooks:
            await reconciler.trust_webhooks()
        if caller:
            await reconciler.supply(*caller)

    target.run(reconcile, InstallError)


@click.command("hand-back", context_settings={"show_default": True})
@options.target
@click.option(
    "--lease-name",
    default=APP,
    help="The operator's leader election Lease, which shows whether it has stopped.",
)
@click.option(
    "--timeout",
    type=options.duration,
    default="4m",
    metavar="DURATION",
    help="How long to wait for the operator to stop, and for power pods and shutdowns to end.",
)
@click.option(
    "--janitor",
    metavar="JSON",
    help="Also clean up after the janitor. The value is the chart's "
    "janitor.config.controllers.gpuReset.serviceManager, as JSON.",
)
def hand_back(
    target: options.Target, lease_name: str, timeout: timedelta, janitor: str | None
) -> None:
    """Clean up after the operator has been removed.

    The chart runs this during `helm uninstall`. It takes the operator's marks off the Nodes and its
    finalizers off the claims. It deletes the operator's Jobs that have not started, and waits for a
    power pod that is running.

    No machine is powered on or off, and the labels and taints that slots declare stay.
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
