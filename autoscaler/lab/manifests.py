"""Manifests for the lab's machines and workloads."""

import shutil

from autoscaler.api import keys
from autoscaler.api.meta import Json
from autoscaler.lab import HOST, bmc
from autoscaler.lab.machine import Machine
from autoscaler.lab.pods import RUN_FOR

BMC_SECRET = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "bmc"},
    "stringData": {"password": bmc.PASSWORD},
}
QUICK_TIMERS = {"powerOffSettle": "1s", "scaleDownUnneededTime": "2s"}


def ipmi_client() -> str:
    """Return the program that power pods use: ipmitool if it is installed, and else our own."""
    return "ipmitool" if shutil.which("ipmitool") else keys.APP


def power_pod(machine: Machine, on: bool, client: str | None = None) -> Json:
    """Return a slot's startupPodSpec or shutdownPodSpec for this machine's BMC."""
    port = str(machine.bmc.port)
    if (client := client or ipmi_client()) == "ipmitool":
        variable = "IPMI_PASSWORD"
        login = ["-I", "lanplus", "-H", HOST, "-p", port, "-U", bmc.USERNAME, "-E"]
        arguments = [*login, "power", "on" if on else "soft"]
    else:
        variable = "POWER_PASSWORD"
        login = ["--host", HOST, "--port", port, "--username", bmc.USERNAME]
        arguments = ["power", "on" if on else "off", *login]
    password = {"secretKeyRef": {"name": "bmc", "key": "password"}}
    return {
        "image": client,
        "command": [client],
        "args": arguments,
        "env": [{"name": variable, "valueFrom": password}],
    }


def ipmi(machine: Machine) -> Json:
    """Return the settings of the IPMI driver for this machine's BMC."""
    return {"host": HOST, "port": machine.bmc.port, "username": bmc.USERNAME, "secretName": "bmc"}


def slot(machine: Machine, group: str, name: str | None = None, **spec: object) -> Json:
    """Return a slot for the machine. It has its own power pods unless `spec` gives `power`."""
    pods = {
        "startupPodSpec": power_pod(machine, True),
        "shutdownPodSpec": power_pod(machine, False),
    }
    return {
        "apiVersion": keys.API_VERSION,
        "kind": "Node",
        "metadata": {"name": name or machine.name, "labels": {keys.GROUP: group}},
        "spec": {
            "kubernetesNodeName": machine.name,
            "pricing": {"hourlyRate": "0.04", "podRate": "0.001"},
            **({} if "power" in spec else pods),
            **spec,
        },
    }


def group(name: str, **spec: object) -> Json:
    """Return a Group with timers that are short enough for a test."""
    return {
        "apiVersion": keys.API_VERSION,
        "kind": "Group",
        "metadata": {"name": name},
        "spec": {**QUICK_TIMERS, **spec},
    }


def claim(name: str, slot_name: str, **spec: object) -> Json:
    return {
        "apiVersion": keys.API_VERSION,
        "kind": "NodeClaim",
        "metadata": {"name": name},
        "spec": {"slotRef": {"name": slot_name}, **spec},
    }


def workload(
    name: str, requests: dict[str, str] | None = None, run_for: str | None = None, **spec: object
) -> Json:
    """Return a pod that by default takes most of a machine, and ends after `run_for` if given."""
    requests = requests or {"cpu": "3"}
    limits = {resource: count for resource, count in requests.items() if "/" in resource}
    resources = {"requests": requests, "limits": limits}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": {"app": name},
            "annotations": {RUN_FOR: run_for} if run_for else {},
        },
        "spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "work", "image": "work", "resources": resources}],
            **spec,
        },
    }
