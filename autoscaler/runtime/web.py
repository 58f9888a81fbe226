"""Serves HTTP: the probes, the metrics, and any other application."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from autoscaler.api.config import Config
from autoscaler.runtime import scrape
from autoscaler.runtime.address import Address, StartupError
from autoscaler.runtime.certificates import CertificateDirectory
from autoscaler.runtime.metrics import CERTIFICATE_EXPIRY


@asynccontextmanager
async def serve(
    app: web.Application, address: Address, flag: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """Serve `app` while the block runs. If the address is unusable, the error names `flag`."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
        except OSError as error:
            raise StartupError(
                f"cannot listen on {address} ({error.strerror}): choose another {flag}"
            ) from error
        yield
    finally:
        await runner.cleanup()


def reloading_tls(cert_dir: Path, flag: str, server: str) -> ssl.SSLContext:
    """Return a TLS context that follows renewals, and export its expiry under `server`."""
    certificates = CertificateDirectory(cert_dir, flag, mutual=False)
    CERTIFICATE_EXPIRY.labels(server).set_function(certificates.expiry)

    def use_current(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = certificates.current().context

    context = certificates.current().context
    context.sni_callback = use_current  # called for every handshake, with or without a name
    return context


def probes(problem: Callable[[], str | None]) -> web.Application:
    """Return the app for /healthz, which always passes, and /readyz, which reports `problem`."""

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = problem()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz)])
    return app


def metrics() -> web.Application:
    """Return the app for /metrics."""
    app = web.Application()
    app.add_routes([web.get("/metrics", scrape.answer)])
    return app


def metrics_tls(config: Config) -> ssl.SSLContext | None:
    """Return the TLS context for /metrics, or None unless the janitor's settings ask for one."""
    tls = config.janitor.metrics.tls
    if not (config.global_.janitor.enabled and tls.enabled):
        return None
    return reloading_tls(Path(tls.cert_dir), "janitor.metrics.tls.certDir", "metrics")
