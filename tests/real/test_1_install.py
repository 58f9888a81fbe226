"""The README's installation, under Pod Security `restricted`."""

import pytest

from autoscaler.kube.errors import ApiError
from tests.real import images
from tests.real.home import NAMESPACE

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"


async def test_the_readme_installs_the_product_and_a_running_machine_is_adopted(home, installed):
    assert "STATUS: deployed" in installed
    assert "desktop-01" in installed.rpartition("SLOT")[2]
    await home.says(home.desktop, "InService")
    node = await home.node(home.desktop)
    assert node["metadata"]["labels"]["topology.kubernetes.io/zone"] == "basement"
    assert not node["spec"].get("unschedulable")
    assert home.desktop.commands == []

    running = [pod for pod in await home.items(PODS) if pod["status"]["phase"] == "Running"]
    assert len(running) == (2 if images.cluster_autoscaler() else 1)
    for pod in running:
        assert pod["spec"]["nodeName"] == home.always_on.node
        assert [entry["restartCount"] for entry in pod["status"]["containerStatuses"]] == [0]


async def test_the_namespace_enforces_restricted(home):
    spec = {"containers": [{"name": "main", "image": images.BUSYBOX}]}
    with pytest.raises(ApiError, match='violates PodSecurity "restricted'):
        await home.client.create(PODS, {"metadata": {"name": "careless"}, "spec": spec})
