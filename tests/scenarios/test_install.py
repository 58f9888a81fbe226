"""The package, installed outside the checkout."""

import shutil
import sys

import pytest

from tests.harness import ROOT
from tests.programs import must, run


@pytest.mark.timeout(1200)
async def test_a_wheel_runs_the_operator_with_only_its_own_dependencies(lab, tmp_path):
    pip = (sys.executable, "-m", "pip")
    await must(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    await must(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python = tmp_path / "env" / "bin" / "python"
    await must(*pip, "--python", python, "install", "--no-compile", wheel, cwd=tmp_path)
    program = python.with_name("homelab-autoscaler")

    code, output = await run(program, "demo", cwd=tmp_path)
    assert (code, "`demo` extra" in output) == (1, True)

    await lab.add("w1")
    lab.operator.command = [program]
    await lab.start()
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await lab.in_service("w1")
    await lab.operator.process.stop()
    shutil.rmtree(tmp_path / "env")
