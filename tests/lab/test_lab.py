"""The lab itself: that its machines behave like real ones, and that it leaves nothing behind."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import pytest

from autoscaler.api.core import Node
from autoscaler.kube.errors import ApiError
from autoscaler.lab import HOST, LabError, binaries, bmc, pods, until
from autoscaler.lab.kubelet import Hardware
from tests.manifests import daemon_set


async def power(machine, action, password=bmc.PASSWORD):
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "autoscaler", "power", action),
        *("--host", HOST, "--port", str(machine.bmc.port), "--username", bmc.USERNAME),
        env={**os.environ, "POWER_PASSWORD": password},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await child.communicate()
    return child.returncode, output.decode().strip()


async def test_the_power_command_is_idempotent_and_keeps_the_password_to_itself(lab):
    machine = await lab.site.add_machine("w1")
    assert await power(machine, "status") == (0, "off")
    assert await power(machine, "off") == (0, "off")
    assert await power(machine, "on") == (0, "powering on")
    assert await power(machine, "on") == (0, "on")
    code, output = await power(machine, "off", password="hunter2")
    assert (code, "password" in output, "hunter2" in output) == (1, True, False)
    assert "Traceback" not in output
    assert machine.commands == ["on"]


async def test_a_kubelet_behaves_like_a_real_one(lab):
    machine = await lab.site.add_running("w1", Hardware(devices={"example.com/card": 2}))

    def cards(count):
        return lambda node: node.status.allocatable["example.com/card"] == count

    first = await lab.sees(Node, "w1", cards("0"))
    await lab.apply(daemon_set("plugin", {pods.DEVICE_PLUGIN: "true"}))
    await lab.sees(Node, "w1", cards("2"))
    await lab.kubectl("delete", "daemonset", "plugin")
    await lab.sees(Node, "w1", cards("0"))

    with pytest.raises(ApiError, match="is not allowed to modify node"):
        await machine.client.patch(
            Node.resource.path(name="control-plane"), {"metadata": {"labels": {"a": "b"}}}
        )

    machine.command("soft")
    await lab.sees(Node, "w1", lambda node: node.ready_condition.message == "node is shutting down")
    await lab.sees(Node, "w1", lambda node: not node.reporting)
    assert not machine.powered

    machine.command("on")
    second = await lab.sees(Node, "w1", lambda node: node.ready)
    assert second.status.node_info.boot_id != first.status.node_info.boot_id

    await lab.delete(Node, "w1")
    await asyncio.sleep(2.5)
    assert await lab.node("w1") is None


async def test_a_directory_that_lacks_a_program_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(LabError, match=f"no executable etcd.*{binaries.DIRECTORY_VARIABLE}"):
        await binaries.locate(tmp_path)


async def test_a_lab_that_is_killed_leaves_no_process_and_no_file():
    program = """
import asyncio
from autoscaler.lab.processes import Sandbox
async def main():
    async with Sandbox.open() as sandbox:
        child = await sandbox.start("sleep", ["sleep", "600"])
        print(child.pid, sandbox.directory, flush=True)
        await asyncio.Future()
asyncio.run(main())
"""
    owner = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, stdout=asyncio.subprocess.PIPE
    )
    pid, directory = (await owner.stdout.readline()).decode().split()
    command = Path("/proc", pid, "cmdline")
    assert (command.read_text(), Path(directory).is_dir()) == ("sleep\x00600\x00", True)

    owner.send_signal(signal.SIGKILL)
    await owner.wait()
    await until(lambda: not Path(directory).exists(), "the directory to go")
    assert not command.exists() or command.read_text() == ""
