"""Answers a scrape one metric family at a time.

The library's handler encodes them all at once, and with hundreds of slots no RPC would be answered
for a tenth of a second or more.
"""

import asyncio
from dataclasses import dataclass

from aiohttp import hdrs, web
from prometheus_client import REGISTRY, CollectorRegistry, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from autoscaler.tuning import SCRAPE_PAUSE_SECONDS


@dataclass(frozen=True)
class _Only(Collector):
    families: tuple[Metric, ...] = ()

    def collect(self) -> tuple[Metric, ...]:
        return self.families


async def answer(request: web.Request, registry: CollectorRegistry = REGISTRY) -> web.Response:
    """Answer a request for /metrics with what the library would send."""
    encode, content_type = choose_encoder(",".join(request.headers.getall(hdrs.ACCEPT, [])))
    names = request.query.getall("name[]", [])
    ending = encode(_Only())  # OpenMetrics has one
    parts = []
    for family in (registry.restricted_registry(names) if names else registry).collect():
        parts.append(encode(_Only((family,))).removesuffix(ending))
        await asyncio.sleep(SCRAPE_PAUSE_SECONDS)
    response = web.Response(
        body=b"".join([*parts, ending]), headers={hdrs.CONTENT_TYPE: content_type}
    )
    response.enable_compression()
    return response
