"""The house's network: a switch in the tests' own network namespace, which has no way out."""

from tests.real import run, scratch, write

LAPTOP = "192.168.1.2"
BROADCAST = "192.168.1.255"
SERVICES = "10.96.0.0/16"
PODS = "10.244.0.0/16"
MOST_NODES = 3


def node_address(index):
    return f"192.168.1.{10 + index}"


def device_address(index):
    """The address of a node's BMC or plug."""
    return f"192.168.1.{100 + index}"


def pod_subnet(index):
    return f"10.244.{index}.0/24"


CONTROL_PLANE = node_address(0)


def create():
    """Make the switch. This process is the user's laptop on it, and resolves as a pod does."""
    links = run("ip", "-brief", "link", "show", "up")
    assert links == "", f"this is not a new network namespace: {links}"
    run("mount", "-t", "tmpfs", "tmpfs", "/run")  # for the names of our network namespaces
    run("ip", "link", "set", "lo", "up")
    # With an address of its own, since a bridge would take one from a port that comes and goes.
    run("ip", "link", "add", "switch", "address", "02:00:5e:10:01:00", "up", "type", "bridge")
    for address in (LAPTOP, *map(device_address, range(MOST_NODES))):
        run("ip", "address", "add", f"{address}/24", "dev", "switch")
    run("ip", "route", "add", SERVICES, "via", CONTROL_PLANE)
    for index in range(MOST_NODES):
        run("ip", "route", "add", pod_subnet(index), "via", node_address(index))
    resolver = f"nameserver {CONTROL_PLANE}\nsearch cluster.local\noptions ndots:5\n"
    run("mount", "--bind", write(scratch() / "resolv.conf", resolver), "/etc/resolv.conf")


def connect(name):
    """Make a network namespace whose eth0 is on the switch."""
    run("ip", "netns", "add", name)
    run("ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", name)
    run("ip", "link", "set", name, "master", "switch", "up")


def disconnect(name):
    run("ip", "link", "delete", name)
    run("ip", "netns", "delete", name)


def add_tap(name):
    run("ip", "tuntap", "add", name, "mode", "tap")
    run("ip", "link", "set", name, "master", "switch", "up")


def inside(name):
    """The words that run a command in a network namespace."""
    return ["nsenter", f"--net=/run/netns/{name}"]


def setup_script(index):
    """What a node runs at each boot. The routes between the pods' subnets are static."""
    others = (other for other in range(MOST_NODES) if other != index)
    commands = [
        "ip link set lo up",
        "ip link set eth0 up",
        f"ip address add {node_address(index)}/24 dev eth0",
        f"ip route add {SERVICES} dev eth0",
        *(f"ip route add {pod_subnet(other)} via {node_address(other)}" for other in others),
        "echo 1 > /proc/sys/net/ipv4/ip_forward",
    ]
    return "\n".join(["#!/bin/sh -e", *commands, ""])


def cni_config(index):
    addresses = {
        "type": "host-local",
        "subnet": pod_subnet(index),
        "dataDir": "/run/pod-addresses",
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}
