"""What the product weighs after all that, and `helm uninstall`."""

import json

from tests.manual import script
from tests.real import images
from tests.real.home import NAMESPACE, OURS, ipmi

MIB = 2**20


async def test_the_operator_stays_within_the_memory_that_the_chart_requests(home, record):
    summary = await home.get(f"/api/v1/nodes/{home.always_on.node}/proxy/stats/summary")
    (pod,) = (pod for pod in summary["pods"] if "manager" in pod["podRef"]["name"])
    memory = pod["containers"][0]["memory"]
    record(
        f"the operator's container: {memory['workingSetBytes'] / MIB:.0f} MiB working set, "
        f"of which {memory['rssBytes'] / MIB:.0f} MiB anonymous"
    )
    size = (images.archives() / "homelab-autoscaler.tar").stat().st_size
    record(f"the image: {size / 1e6:.0f} MB unpacked, with its stand-in base")

    spec = (await home.get(f"/api/v1/namespaces/{NAMESPACE}/pods/{pod['podRef']['name']}"))["spec"]
    request = spec["containers"][0]["resources"]["requests"]["memory"]
    assert memory["workingSetBytes"] / MIB <= int(request.removesuffix("Mi"))


async def test_an_uninstall_leaves_no_mark_and_nothing_that_can_switch_a_machine(home, rack):
    # Its startup pod waits for a node that has this label.
    nowhere = {"nodeSelector": {"example.com/reaches-the-bmc": "true"}}
    await home.configure(home.desktop, ipmi(home.desktop) | nowhere)
    home.desktop.commands.clear()
    await home.shell("kubectl homelab wake desktop-01")
    await home.says(home.desktop, "PowerPodPending", "Unschedulable")

    (uninstall,) = (line for line in script("install", "uninstall").splitlines() if "helm" in line)
    await home.shell(uninstall)

    def none_can_run(pods):
        return all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in pods["items"])

    jobs = await home.items(f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs")
    assert [job["metadata"]["name"] for job in jobs if not job["status"].get("conditions")] == []
    await home.wait_for(f"/api/v1/namespaces/{NAMESPACE}/pods", none_can_run, "the pods to end")
    for machine in (home.desktop, rack):
        node = await home.node(machine)
        marks = (node["metadata"]["labels"], node["spec"])
        assert "infra.homecluster.dev" not in json.dumps(marks)
        assert "ToBeDeleted" not in json.dumps(marks)
        assert not node["spec"].get("unschedulable")
        assert machine.commands == []
    assert not any(c["metadata"].get("finalizers") for c in await home.items(f"{OURS}/nodeclaims"))
    assert (rack.powered, home.desktop.powered) == (True, False)
