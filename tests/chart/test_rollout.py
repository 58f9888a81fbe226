"""What a rolling upgrade needs of the operator's process, so that no write is refused."""

import asyncio

import aiohttp

from tests.proxy import Relay

REVIEW = {
    "apiVersion": "admission.k8s.io/v1",
    "kind": "AdmissionReview",
    "request": {"uid": "u", "operation": "CREATE", "object": {}},
}


async def webhook_answers(operator):
    url = f"https://{operator.webhook_address}/park-node"
    try:
        async with aiohttp.ClientSession() as http, http.post(url, json=REVIEW, ssl=False) as reply:
            return reply.status == 200
    except aiohttp.ClientError:
        return False


async def test_the_webhook_answers_before_the_pod_is_ready_and_while_it_stops(lab):
    operator = lab.operator
    async with Relay.open(lab.site.plane) as relay:
        lab.route(operator, relay)
        operator.flags.append("--leader-elect")
        relay.refusing = True
        await operator.start(wait=False)
        await lab.until(lambda: webhook_answers(operator), "the webhook")
        assert not await operator.ready()
        relay.refusing = False
        await lab.until(operator.ready, "readiness")
        await lab.until(lambda: "leading" in operator.process.output(), "it to lead")

        # With no answer from the API server, giving the Lease up takes its full two seconds.
        relay.hanging = True
        stopped = asyncio.create_task(operator.process.stop())
        await lab.until(lambda: "stopping" in operator.process.output(), "the stop to begin")
        assert await webhook_answers(operator)
        assert await stopped == 0
