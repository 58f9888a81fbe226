"""What a rolling upgrade needs, so that no write is refused and no machine is kept on."""

import asyncio

import aiohttp

from tests.chart.helm import OPERATOR, one, render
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


async def affinity(replicas):
    deployment = one(await render({"operator": {"replicas": replicas}}), "Deployment", OPERATOR)
    return deployment["spec"]["template"]["spec"]["affinity"]


async def test_the_old_pod_does_not_push_the_new_one_onto_a_slot():
    assert "podAntiAffinity" not in await affinity(replicas=1)
    (apart,) = (await affinity(replicas=2))["podAntiAffinity"].popitem()[1]
    assert apart["podAffinityTerm"]["matchLabelKeys"] == ["pod-template-hash"]
