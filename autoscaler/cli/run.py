"""`homelab-autoscaler run`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from autoscaler.cli import options
from autoscaler.runtime.address import Address, StartupError

_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


def _address(flag: str, port: int, help_text: str) -> Callable[[options.Command], options.Command]:
    return click.option(
        flag, type=Address.parse, default=f"127.0.0.1:{port}", metavar="HOST:PORT", help=help_text
    )


@click.command(context_settings={"show_default": True})
@options.kubeconfig
@options.namespace
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="YAML with the keys of the chart's values.",
)
@click.option(
    "--leader-elect", is_flag=True, help="Run the controllers only while holding a Lease."
)
@_address("--grpc-server-address", 50051, "Where cluster-autoscaler calls.")
@click.option(
    "--grpc-cert-dir", type=_DIRECTORY, help="Holds tls.crt, tls.key and ca.crt, for mutual TLS."
)
@click.option("--grpc-insecure", is_flag=True, help="Allow plain gRPC off loopback.")
@_address("--webhook-bind-address", 9443, "Serves /validate and /park-node.")
@click.option(
    "--webhook-cert-dir",
    type=_DIRECTORY,
    help="Holds tls.crt and tls.key. Without it there is no webhook.",
)
@_address("--health-probe-bind-address", 8081, "Serves /healthz and /readyz.")
@_address("--metrics-bind-address", 8080, "Serves /metrics.")
@click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info"
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
def run(grpc_insecure: bool, log_level: str, log_format: str, **flags: Any) -> None:
    """Run the operator: the cloud provider, the controllers and the webhook."""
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
