"""The lab's kubelet makes a CSINode, which cluster-autoscaler looks for beside each Node."""

from autoscaler.api.core import Node
from autoscaler.lab.kubelet import CSI_NODES


async def test_every_node_owns_a_csi_node_even_after_it_has_registered_anew(lab):
    async def owners():
        items = (await lab.client.get(CSI_NODES.path()))["items"]
        return {item["metadata"]["name"]: item["metadata"]["ownerReferences"] for item in items}

    async def nodes():
        return {node.name: [node.as_owner().dump()] for node in await lab.all(Node)}

    await lab.site.add_sleeping("sleeper")
    machine = await lab.site.add_running("w1")
    await lab.equals(owners, await nodes())

    await lab.delete(Node, "w1", propagationPolicy="Background")
    machine.command("reset")
    await lab.sees(Node, "w1", lambda node: node.ready)
    await lab.equals(owners, await nodes())
