"""What must survive a restart of the container, such as the one that follows a hang."""

from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from autoscaler.api.meta import Model
from autoscaler.api.scalars import Time
from autoscaler.gpuhealth.monitor.findings import Finding
from autoscaler.gpuhealth.monitor.source import Incident
from autoscaler.runtime.address import StartupError
from autoscaler.runtime.log import Logger

log = Logger("gpu-monitor")


class Checkpoint(Model):
    boot_id: str
    since: Time
    """When a monitor first ran in this boot."""
    lasting: tuple[Incident, ...] = ()
    hang: Finding | None = None
    told: tuple[Finding, ...] = ()
    """The findings that have had their Event, and not yet the one that clears them."""
    unsupported: tuple[str, ...] = ()
    """The skipped checks that have had theirs."""


class CheckpointStore:
    def __init__(self, directory: Path, boot_id: str, now: datetime) -> None:
        self._file = directory / "gpu-monitor.json"
        try:
            directory.mkdir(parents=True, exist_ok=True)
            self.memory = self._read(Checkpoint(boot_id=boot_id, since=now))
            self._write()
        except OSError as error:
            raise StartupError(
                f"--state-dir {directory}: {error.strerror}: name a writable directory"
            ) from error

    def _read(self, blank: Checkpoint) -> Checkpoint:
        try:
            kept = Checkpoint.model_validate_json(self._file.read_bytes())
        except FileNotFoundError:
            return blank
        except ValidationError:
            log.warning("starting afresh, as the state is unreadable", file=str(self._file))
            return blank
        if kept.boot_id == blank.boot_id:
            return kept
        return kept.but(boot_id=blank.boot_id, since=blank.since, lasting=())

    def _write(self) -> None:
        draft = self._file.with_suffix(".new")
        draft.write_text(self.memory.model_dump_json())
        draft.replace(self._file)

    def note(self, **changes: object) -> None:
        before, self.memory = self.memory, self.memory.but(**changes)
        if self.memory != before:
            try:
                self._write()
            except OSError as error:
                # A full disk must not keep a finding from being reported.
                log.warning("cannot save the state", file=str(self._file), cause=str(error))
