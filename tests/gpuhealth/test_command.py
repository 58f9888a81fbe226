"""`gpu-monitor` before it talks to a cluster: its mistakes, and the start-up gate."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from autoscaler.lab import until
from autoscaler.runtime.address import StartupError
from autoscaler.validate.config import load
from tests.harness import ROOT

GATE = "{startupGate: {retryIntervalSeconds: 0.05, connectTimeoutSeconds: 2}}"


@pytest.fixture
def start(tmp_path):
    started = []

    def start(config, *flags, engine=None):
        (tmp_path / "config.yaml").write_text(config)
        environment = {"PYTHONPATH": "", **(engine.environment if engine else {})}
        command = [sys.executable, "-m", "autoscaler", "gpu-monitor", *flags]
        with (tmp_path / "log").open("w") as log:
            started.append(
                subprocess.Popen(
                    [*command, f"--config={tmp_path}/config.yaml"],
                    env={**environment, "KUBECONFIG": os.devnull},
                    cwd=ROOT,
                    stderr=log,
                )
            )
        return started[-1], (tmp_path / "log").read_text

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("dcgm: {pollIntervalSeconds: 0}", "dcgm.pollIntervalSeconds: .* greater than 0"),
        ("dcgm: {probeDeadlineSeconds: -1}", "dcgm.probeDeadlineSeconds: .* or equal to 0"),
        ("dcgm: {poll: 1}", "dcgm.poll: there is no such key; .* pollIntervalSeconds"),
        ("verbose: loud", "verbose: .* boolean"),
        ("dcgmHealthCheck: {suppressedErrorCodes: [POWER]}", "Codes.0: 'POWER' is no DCGM error"),
        ("dcgmHealthCheck: {minConsecutivePolls: {DCGM_FR_X: 2}}", "Polls.DCGM_FR_X: .* no DCGM"),
        ("dcgmHealthCheck: {minConsecutivePolls: {DCGM_FR_14: 0}}", "DCGM_FR_14: .* equal to 1"),
        ("dcgmConnectivity: {runtimeDebounce: {failureThreshold: 1.5}}", "Threshold: .* integer"),
        ("remediation: {window: 5m}", "window: write 1h or more"),
        ("remediation: {enabled: true}", "set global.janitor.enabled"),
    ],
)
def test_a_bad_value_is_refused_with_its_name_and_the_cause(tmp_path, text, fragment):
    file = tmp_path / "config.yaml"
    file.write_text(
        f"global: {{gpuHealthMonitor: {{enabled: true}}}}\ngpu-health-monitor:\n {text}"
    )
    with pytest.raises(StartupError, match=fragment):
        load(file)


@pytest.mark.parametrize(
    ("config", "flag", "fragment"),
    [
        ("global: {dcgm: {embedded: {endpoint: db}}}", "--node-name=a", "embedded.endpoint: "),
        ("global: {dcgm: {enabled: false}}", "--node-name=a", "choose another global.dcgm.mode"),
        ("{}", "--node-name=a", "put their directory on PYTHONPATH"),
        ("{}", "--node-name=a,b", "--node-name: name this machine's Node"),
        ("global: {dcgm: {mode: embedded-mode}}", "--wait-for-dcgm", "nothing to wait for"),
    ],
)
def test_a_mistake_stops_the_start_with_a_remedy(start, config, flag, fragment):
    process, log = start(config, flag)
    assert process.wait() != 0
    assert (fragment in log(), "Traceback" in log()) == (True, False), log()


async def test_the_gate_outlasts_every_kind_of_failure_and_needs_a_gpu(start, hostengine):
    hostengine.set(connect="ConnectionNotValid")
    config = f"gpu-health-monitor: {{dcgmConnectivity: {GATE}}}"
    process, log = start(config, "--wait-for-dcgm", engine=hostengine)
    for trouble, fragment in (
        ({}, "ConnectionNotValid"),
        ({"connect": "hang"}, "no answer within 2s"),
        ({"connect": "crash"}, "process died"),
        ({"connect": None, "gpus": []}, "finds no supported GPU"),
    ):
        hostengine.set(**trouble)
        await until(lambda fragment=fragment: fragment in log(), fragment)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        assert process.poll() is None
        assert not children.exists() or len(children.read_text().split()) <= 1
    hostengine.set(gpus=["NVIDIA L4"])
    assert process.wait() == 0


def test_the_gate_fails_for_a_broken_image(start, hostengine):
    hostengine.set(connect="LibraryNotFound")
    process, log = start("{}", "--wait-for-dcgm", engine=hostengine)
    assert (process.wait(), "cannot load libdcgm" in log()) == (1, True), log()
