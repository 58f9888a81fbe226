"""Resets a machine's GPUs with nvidia-smi. This runs in a GPUReset's Job, not in the operator."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

_SYSLOG_TAG = "nvsentinel-gpu-reset"
_USER_NOTICE = 13


class ResetError(Exception):
    """The GPUs were not reset. The message says why."""


class _Smi:
    def __init__(self, root: str) -> None:
        self._command = ["nvidia-smi"] if root == "/" else ["chroot", root, "nvidia-smi"]

    def __call__(self, *arguments: str) -> str:
        command = [*self._command, *arguments]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        except OSError as error:
            code, said = 127, str(error)
        else:
            code, said = done.returncode, f"{done.stdout} {done.stderr}"
            if not code:
                return done.stdout
        told = f"`{' '.join(command)}` exited {code}: {' '.join(said.split())[:500]}"
        if code in (125, 126, 127):
            told += "; check resetJob.hostDriverRootPath and resetJob.driverRoot"
        raise ResetError(told)


def _find(smi: _Smi, gpus: list[str]) -> dict[str, bool]:
    """Each GPU's UUID, and whether it is in persistence mode."""
    only = ["-i", ",".join(gpus)] if gpus else []
    listed = smi("--query-gpu=uuid,persistence_mode", "--format=csv,noheader", *only)
    rows = (line.partition(",") for line in listed.splitlines() if line.startswith("GPU-"))
    if not (found := {uuid: mode.strip() == "Enabled" for uuid, _, mode in rows}):
        raise ResetError("nvidia-smi lists no GPU on this node")
    return found


def _reset(smi: _Smi, found: dict[str, bool]) -> None:
    persistent = [uuid for uuid, mode in found.items() if mode]
    try:
        for uuid in persistent:
            smi("-pm", "0", "-i", uuid)  # it holds the GPU open
        # All in one call, as GPUs that share an NVLink can only be reset together.
        smi("--gpu-reset", "-i", ",".join(found))
        for uuid in found:
            smi("-q", "-i", uuid)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for uuid in persistent:
            try:
                smi("-pm", "1", "-i", uuid)
            except ResetError as error:
                print(f"persistence mode stays off: {error}", file=sys.stderr)


def _tell_syslog(path: Path, uuids: list[str], success: bool) -> None:
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
            log.settimeout(5)
            for uuid in uuids:
                line = f"GPU reset executed: {uuid}, success: {str(success).lower()}"
                log.sendto(f"<{_USER_NOTICE}>{_SYSLOG_TAG}: {line}".encode(), str(path))
    except OSError as error:
        print(f"nothing was written to syslog at {path}: {error}", file=sys.stderr)


def _stop(*_: object) -> None:
    raise ResetError("stopped before the reset had ended")


def reset_gpus(gpus: list[str], driver_root: str, syslog_socket: Path | None) -> list[str]:
    """Reset these GPUs, or all if none is named, and return their UUIDs."""
    signal.signal(signal.SIGTERM, _stop)
    smi = _Smi(driver_root)
    persistence, success = _find(smi, gpus), False
    try:
        _reset(smi, persistence)
        success = True
    finally:
        if syslog_socket:
            _tell_syslog(syslog_socket, list(persistence), success)
    return list(persistence)
