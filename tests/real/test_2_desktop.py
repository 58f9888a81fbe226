"""A machine with a kernel of its own: ACPI, systemd's shutdown, suspend, and a device plugin."""

from pathlib import Path

import pytest

from tests.real import images
from tests.real.home import condition

GPU = "nvidia.com/gpu"


@pytest.fixture
async def device_plugin(home, desktop):
    """A DaemonSet that tolerates no taint of ours, and so is removed from a sleeper."""
    directory = "/var/lib/kubelet/device-plugins"
    container = {
        "name": "plugin",
        "image": images.PRODUCT,
        "command": ["python", "-c", Path(__file__).with_name("device_plugin.py").read_text()],
        "securityContext": {"runAsUser": 0},
        "volumeMounts": [{"name": "plugins", "mountPath": directory}],
    }
    pod = {
        "nodeSelector": {"kubernetes.io/hostname": desktop.node},
        "containers": [container],
        "volumes": [{"name": "plugins", "hostPath": {"path": directory}}],
    }
    labels = {"app": "device-plugin"}
    template = {"metadata": {"labels": labels}, "spec": pod}
    await home.apply(
        {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": "device-plugin", "namespace": "kube-system"},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        }
    )


async def test_it_suspends_and_after_wake_on_lan_a_pod_gets_its_device(
    home, desktop, device_plugin, sample, host_network_allowed
):
    power = sample("wake-on-lan-ssh.yaml")
    power["ssh"]["command"] = sample("suspend.yaml")["ssh"]["command"]
    await home.configure(desktop, power)
    await home.remembers(desktop, GPU)
    boot = await home.boot_id(desktop)
    await home.sleep(desktop)
    assert desktop.suspended
    # This is the count that the kubelet's first report may repeat.
    assert (await home.node(desktop))["status"]["allocatable"][GPU] == "1"

    pod = await home.run_pod("train", "desktops", limits={GPU: 1})
    assert await home.boot_id(desktop) == boot
    assert desktop.commands == ["magic packet"]
    (plugin,) = await home.items("/api/v1/namespaces/kube-system/pods")
    plugin_ready, scheduled = condition(plugin), condition(pod, "PodScheduled")
    assert plugin_ready["status"] == "True"
    assert plugin["metadata"]["creationTimestamp"] < scheduled["lastTransitionTime"]
    assert await home.events(desktop, "ReadinessGateTimeout") == []


async def test_ssh_shuts_it_down_its_plug_is_cut_and_a_pending_pod_boots_it(home, desktop, sample):
    await home.shell(
        "kubectl create secret generic desktop-01-plug --namespace homelab-autoscaler-system "
        "--from-literal=password=unasked"
    )
    await home.configure(desktop, sample("shelly.yaml"), powerOffSettle="10s")
    first_boot = await home.boot_id(desktop)
    await home.sleep(desktop)
    assert (desktop.commands, desktop.powered) == (["plug off"], False)

    pod = await home.run_pod("render", "desktops")
    assert pod["spec"]["nodeName"] == desktop.node
    assert await home.boot_id(desktop) != first_boot
    assert desktop.commands == ["plug off", "plug on"]


async def test_its_bmc_shuts_it_down_through_acpi(home, desktop):
    await home.sleep(desktop)
    assert (desktop.commands, desktop.powered) == (["ipmi soft"], False)
