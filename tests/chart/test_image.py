"""The Dockerfile's build stage, with no container: a directory stands for its root."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests import programs
from tests.harness import ROOT


@pytest.mark.slow
async def test_the_build_stage_gives_a_whole_program_that_compiles_nothing_at_start(tmp_path):
    stage = (ROOT / "Dockerfile").read_text().split("\nFROM ")[1]
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    # The interpreter with none of this checkout's packages, as in the base image.
    await programs.must(Path(sys.executable).resolve(), "-m", "venv", base := tmp_path / "base")
    environment = {**os.environ, "PATH": f"{base}/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
    for verb, rest in re.findall(r"^(COPY|RUN) (.*)", stage, re.MULTILINE):
        rest = re.sub(r'(?<=[ "])/(?=src|opt)', f"{tmp_path}/", rest)
        if verb == "RUN":
            await programs.must("sh", "-c", rest, env=environment, cwd=tmp_path)
            continue
        *sources, target = rest.split()
        Path(target).mkdir(exist_ok=True)
        for source in sources:
            assert source in allowed
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, target, dirs_exist_ok=True)
            else:
                shutil.copy(ROOT / source, target)
    shutil.rmtree(tmp_path / "src")

    def compiled():
        return {file: file.stat().st_mtime_ns for file in (tmp_path / "opt").rglob("*.pyc")}

    before, scripts = compiled(), tmp_path / "opt" / "venv" / "bin"
    modules = "autoscaler.manager, autoscaler.install.certificates, cel_expr_python.cel, "
    modules += ", ".join(
        f"autoscaler.power.drivers.{name}" for name in ("ipmi", "ssh", "http", "redfish")
    )
    await programs.must(scripts / "python", "-c", f"import {modules}", env=environment, cwd="/")
    shown = await programs.must(
        scripts / "homelab-autoscaler", "validate", ROOT / "samples" / "pool.yaml", env=environment
    )
    assert "0 errors" in shown
    assert before
    assert compiled() == before


async def test_the_workflow_passes_actionlint():
    workflows = sorted((ROOT / ".github" / "workflows").iterdir())
    assert await programs.must(await programs.find("actionlint"), *workflows) == ""
