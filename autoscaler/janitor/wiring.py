"""Adds the janitor, its provider's server, or both, to the operator."""

import logging
from contextlib import AsyncExitStack

from autoscaler.api.janitor import API_VERSION
from autoscaler.janitor import admission
from autoscaler.janitor.slot_provider import SlotProvider
from autoscaler.runtime.address import StartupError
from autoscaler.state.cluster import Cluster
from autoscaler.wiring import Controller, Wiring


async def wire(wiring: Wiring) -> None:
    """Add the janitor's controller, server and webhook, each if the config enables it."""
    cluster = wiring.cluster
    wiring.controllers += await start(cluster, wiring.stack, wiring.grpc_host, wiring.has_webhook)
    if cluster.config.global_.janitor.enabled:
        wiring.validators[API_VERSION] = admission.verdict


async def start(
    cluster: Cluster, stack: AsyncExitStack, host: str, has_webhook: bool
) -> list[Controller]:
    """Start the provider's server on `host`, and return the controllers that the leader runs."""
    config, slots = cluster.config, SlotProvider(cluster)
    if level := config.janitor.log_level or config.global_.log_level:
        logging.getLogger("janitor").setLevel(level.upper())
    if config.global_.janitor_provider.enabled:
        from autoscaler.janitor.csp_server import ProviderServer

        server = ProviderServer(cluster, slots, host)
        await server.start()
        stack.push_async_callback(server.stop)
    if not config.global_.janitor.enabled:
        return []

    from autoscaler.janitor.controller import Janitor

    janitor_config, outside = config.janitor.config, None
    if janitor_config.nodes.exclusions and not has_webhook:
        raise StartupError(
            "janitor.config.nodes.exclusions: only the webhook enforces them: "
            "add --webhook-cert-dir"
        )
    resets = janitor_config.controllers.gpu_reset
    if config.global_.gpu_dra_enabled and resets.enabled and resets.reset_job.runtime_class_name:
        raise StartupError(
            "janitor.config.controllers.gpuReset.resetJob.runtimeClassName: with "
            'global.gpuDraEnabled there is no such RuntimeClass: set it to ""'
        )
    if janitor_config.csp_provider_host:
        from autoscaler.janitor.csp_client import OutsideProvider

        outside = OutsideProvider(janitor_config.csp_provider_host, janitor_config.csp_provider)
    return [Janitor(cluster, slots, outside).run]
