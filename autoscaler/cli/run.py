"""The command `homelab-autoscaler run`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from autoscaler.cli import options
from autoscaler.runtime.address import Address, StartupError

_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


def _address_option(
    flag: str, port: int, help_text: str
) -> Callable[[options.Command], options.Command]:
    return click.option(
        flag, type=Address.parse, default=f"127.0.0.1:{port}", metavar="HOST:PORT", help=help_text
    )


@click.command(context_settings={"show_default": True})
@options.kubeconfig
@options.namespace
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A YAML file of settings, with the same keys as the chart's values.",
)
@click.option(
    "--leader-elect",
    is_flag=True,
    help="Run the controllers only while this replica is the elected leader. "
    "Set this if there is more than one replica.",
)
@_address_option(
    "--grpc-server-address", 50051, "Where to serve the gRPC API that cluster-autoscaler calls."
)
@click.option(
    "--grpc-cert-dir",
    type=_DIRECTORY,
    help="A directory with tls.crt, tls.key and ca.crt. It turns on mutual TLS for gRPC.",
)
@click.option(
    "--grpc-insecure",
    is_flag=True,
    help="Allow gRPC without TLS on an address other than loopback. "
    "Anyone who reaches that address can power machines off.",
)
@_address_option("--webhook-bind-address", 9443, "Where to serve the admission webhooks.")
@click.option(
    "--webhook-cert-dir",
    type=_DIRECTORY,
    help="A directory with the webhooks' tls.crt and tls.key. Without it, no webhook is served.",
)
@_address_option("--health-probe-bind-address", 8081, "Where to serve /healthz and /readyz.")
@_address_option("--metrics-bind-address", 8080, "Where to serve /metrics for Prometheus.")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    help="The least severe messages to log.",
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="Log lines of text, or one JSON object on each line.",
)
def run(grpc_insecure: bool, log_level: str, log_format: str, **flags: Any) -> None:
    """Run the operator.

    It answers cluster-autoscaler as its cloud provider, powers machines on and off, and serves the
    admission webhooks. The Helm chart runs this for you.
    """
    import asyncio

    from autoscaler.kube.errors import ConfigError
    from autoscaler.manager import Settings, operate
    from autoscaler.runtime import log

    settings = Settings(**flags)
    if settings.grpc_cert_dir and grpc_insecure:
        raise click.UsageError("--grpc-cert-dir and --grpc-insecure exclude each other: drop one")
    if not (settings.grpc_cert_dir or grpc_insecure or settings.grpc_server_address.loopback):
        raise click.UsageError(
            f"--grpc-server-address {settings.grpc_server_address} is not on loopback, and whoever "
            "reaches it can power machines off: add --grpc-cert-dir, or --grpc-insecure"
        )
    log.configure(log_level, as_json=log_format == "json")
    try:
        asyncio.run(operate(settings))
    except (ConfigError, StartupError) as error:
        raise click.ClickException(str(error)) from error
