"""The HTTPS server of the admission webhooks."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from autoscaler.api.meta import Json
from autoscaler.runtime import metrics
from autoscaler.runtime import web as http
from autoscaler.runtime.address import Address
from autoscaler.state.cluster import Cluster
from webhooks import parking, review, validation
from webhooks.findings import text_at

# A review holds an object twice, and the API server takes objects of up to 3 MiB.
MAX_REVIEW_BYTES = 8 * 2**20

Reviewer = Callable[[Cluster, review.Request], Awaitable[Json]]
"""A function that answers one admission request."""


def _metric_label(response: Json) -> str:
    if not response["allowed"]:
        return "refused"
    if "patch" in response:
        return "patched"
    return "warned" if response["warnings"] else "allowed"


def _handler(cluster: Cluster, webhook: str, reviewer: Reviewer) -> Handler:
    """Return the HTTP handler that parses a review, passes it to `reviewer`, and counts it."""
    for verdict in ("allowed", "warned", "patched", "refused"):
        metrics.ADMISSIONS.labels(webhook, verdict)

    async def handle(request: web.Request) -> web.Response:
        if (size := request.content_length or 0) > MAX_REVIEW_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_REVIEW_BYTES, size)
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Content-Type: must be application/json\n")
        try:
            admission = review.Review.model_validate_json(await request.read()).request
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}"
                for fault in error.errors()
            )
            message = f"send an admission.k8s.io/v1 AdmissionReview: {faults}\n"
            raise web.HTTPBadRequest(text=message) from error
        response = await reviewer(cluster, admission)
        metrics.ADMISSIONS.labels(webhook, _metric_label(response)).inc()
        reply = web.json_response(review.reply(admission, response))
        # The API server would go on using this connection to a pod that is being replaced, and
        # refuse the write whose review it was sending when that pod stopped.
        reply.force_close()
        return reply

    return handle


def _validator(by_api_version: Mapping[str, Reviewer]) -> Reviewer:
    """Return a reviewer that passes an object to its feature's, or else to the core's."""

    async def verdict(cluster: Cluster, request: review.Request) -> Json:
        reviewer = by_api_version.get(text_at(request.object, "apiVersion"), validation.verdict)
        return await reviewer(cluster, request)

    return verdict


def serve(
    cluster: Cluster, address: Address, cert_dir: Path, *, validators: Mapping[str, Reviewer]
) -> AbstractAsyncContextManager[None]:
    """Serve the webhooks. `validators` review the features' own kinds, by their apiVersion."""
    app = web.Application(client_max_size=MAX_REVIEW_BYTES)
    for webhook, reviewer in (("validate", _validator(validators)), ("park-node", parking.verdict)):
        app.router.add_post(f"/{webhook}", _handler(cluster, webhook, reviewer))
    tls = http.reloading_tls(cert_dir, "--webhook-cert-dir", "webhook")
    return http.serve(app, address, "--webhook-bind-address", tls)
