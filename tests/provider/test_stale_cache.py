"""A scale-up by a replica whose cache has not yet seen someone else's claim."""

import asyncio

from autoscaler.api.claim import Claim
from autoscaler.provider.node_groups import ListedGroups
from autoscaler.provider.scaling import Scaler
from autoscaler.state.cluster import Cluster


async def test_a_slot_that_was_claimed_meanwhile_is_passed_over(lab):
    for name in ("w1", "w2"):
        await lab.add(name)
    await lab.start()
    await lab.site.register_webhooks()
    cluster = Cluster(lab.client, lab.namespace, guards=(), leading=lambda: False)
    watching = asyncio.create_task(cluster.run())
    await cluster.listed()
    watching.cancel()
    await asyncio.wait([watching])
    await lab.wake("w1")

    await Scaler(cluster, ListedGroups(cluster)).increase("pool", 1)
    assert sorted(claim.slot_name for claim in await lab.all(Claim)) == ["w1", "w2"]
