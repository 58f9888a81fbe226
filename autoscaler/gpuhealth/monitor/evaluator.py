"""From polls to findings, whatever the source. Nothing here waits or writes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from autoscaler.api.gpu import Action, Check, Gpu
from autoscaler.api.modules import DcgmMode
from autoscaler.api.monitor import Monitor
from autoscaler.gpuhealth.monitor import findings
from autoscaler.gpuhealth.monitor.findings import Finding, Key, action_for, key_of
from autoscaler.gpuhealth.monitor.source import Incident, Reading

_BRAKE_BIT = 0x80
_IMEX = "DCGM_FR_IMEX_UNHEALTHY"


@dataclass
class _SampleWatch:
    """A check on one sample per GPU. A GPU with no sample keeps its streak and its finding."""

    check: Check
    code: str
    enabled: bool
    store_only: bool
    polls: int
    streaks: Counter[int] = field(default_factory=Counter)
    found: dict[int, Finding] = field(default_factory=dict)

    def observe(self, complaints: Mapping[Gpu, str | None]) -> bool:
        """Whether this poll gave a verdict."""
        if not self.enabled:
            return True
        for gpu, complaint in complaints.items():
            self.streaks[gpu.index] = self.streaks[gpu.index] + 1 if complaint else 0
            if complaint and self.streaks[gpu.index] >= self.polls:
                self.found[gpu.index] = Finding(
                    check=self.check,
                    code=self.code,
                    gpu=gpu,
                    text=complaint,
                    action=Action.CONTACT_SUPPORT,
                    store_only=self.store_only,
                )
            else:
                self.found.pop(gpu.index, None)
        return bool(self.found) or (bool(complaints) and not any(self.streaks.values()))


class Evaluator:
    def __init__(
        self,
        settings: Monitor,
        mode: DcgmMode,
        lasting: Iterable[Incident] = (),
        hang: Finding | None = None,
    ) -> None:
        """`lasting` and `hang` are what an earlier process left."""
        self._settings = settings
        self._in_process = mode.in_process
        fields = settings.dcgm_fields_monitoring
        self._brake = _SampleWatch(
            Check.POWER_BRAKE,
            findings.POWER_BRAKE,
            fields.gpu_power_brake_monitoring_enabled,
            fields.gpu_power_brake_store_only,
            fields.gpu_power_brake_min_consecutive_polls,
        )
        self._margin = _SampleWatch(
            Check.THERMAL_MARGIN,
            findings.TOO_HOT,
            fields.gpu_temp_limit_monitoring_enabled,
            fields.gpu_temp_limit_store_only,
            fields.gpu_temp_limit_min_consecutive_polls,
        )
        self._incidents: list[Finding] = []
        self._streaks: dict[tuple[str, int | None], int] = {}
        self._lost: Finding | None = None
        self._hung_here = False
        self.hang = hang
        self.lasting = {_key(incident): incident for incident in lasting}
        self.decided: set[Check] = {hang.check} if hang else set()
        """The checks with a verdict. For the others, what an earlier process said stands."""
        self.watched: set[Check] = set()
        """The checks that get a condition even while all is well."""
        self.unsupported: set[str] = set()
        self.failures = self.successes = self.hangs = 0
        self.debounced: Counter[tuple[str, int | None]] = Counter()

    @property
    def findings(self) -> list[Finding]:
        sampled = [*self._brake.found.values(), *self._margin.found.values()]
        return [*self._incidents, *sampled, *filter(None, (self._lost, self.hang))]

    def observe(self, reading: Reading) -> None:
        self._connected()
        self.unsupported |= reading.unsupported
        undecided = self._take(reading.incidents)
        if not self._brake.observe({g: _braking(r) for g, r in reading.clock_reasons.items()}):
            undecided.add(Check.POWER_BRAKE)
        if not self._margin.observe({g: self._heat(*m) for g, m in reading.margins.items()}):
            undecided.add(Check.THERMAL_MARGIN)
        self.decided |= (set(Check) - undecided) | {found.check for found in self.findings}

        self.watched = {*reading.checks, Check.CONNECTIVITY}
        self.watched |= {
            w.check for w in (self._brake, self._margin) if w.enabled and not w.store_only
        }
        if self._in_process and not self._settings.dcgm.probe_store_only:
            self.watched.add(Check.UNRESPONSIVE)

    def fail(self, cause: str) -> None:
        """A poll that observed nothing, so every other finding and streak stands."""
        self.failures, self.successes = self.failures + 1, 0
        debounce = self._settings.dcgm_connectivity.runtime_debounce
        if self._lost is None and self.failures < debounce.failure_threshold:
            return
        threshold = self._settings.dcgm_health_check.connectivity_failure_escalation_threshold
        escalated = 0 < threshold <= self.failures or (
            self._lost is not None and self._lost.action is Action.RESTART_BM
        )
        self._lost = Finding(
            check=Check.CONNECTIVITY,
            code=findings.CONNECTIVITY_ERROR,
            text=cause,
            action=Action.RESTART_BM if escalated else Action.CONTACT_SUPPORT,
        )
        self.decided.add(Check.CONNECTIVITY)

    def overdue(self, operation: str) -> None:
        """A call has passed its deadline, and has not returned."""
        self.hangs, self.successes = self.hangs + 1, 0
        if self.hang:
            return
        local, polling = self._in_process, self._settings.dcgm
        self._hung_here = True
        self.hang = Finding(
            check=Check.UNRESPONSIVE if local else Check.CONNECTIVITY,
            code=findings.PROBE_HANG,
            text=f"the {operation} has not returned within {polling.deadline:g}s",
            action=Action.RESTART_BM if local else Action.CONTACT_SUPPORT,
            store_only=local and polling.probe_store_only,
        )
        self.decided.add(self.hang.check)

    def forget(self, until: datetime) -> None:
        """A person or a reset has cleared the lasting incidents so far. The next poll shows it."""
        self.lasting = {
            key: incident
            for key, incident in self.lasting.items()
            if incident.lasts_from and incident.lasts_from.replace(microsecond=0) > until
        }

    def _connected(self) -> None:
        self.failures, self.successes = 0, self.successes + 1
        debounce = self._settings.dcgm_connectivity.runtime_debounce
        recovered = self.successes >= debounce.success_threshold
        if recovered:
            self._lost = None
        if recovered or self._in_process or not self._hung_here:
            self.hang = None

    def _take(self, incidents: list[Incident]) -> set[Check]:
        """Returns the checks with an incident that is still withheld."""
        rules = self._settings.dcgm_health_check
        hidden = rules.suppressed_error_codes | (
            set() if rules.imex_monitoring_enabled else {_IMEX}
        )
        for incident in incidents:
            if incident.lasts_from:
                self.lasting[_key(incident)] = incident
        grouped: dict[Key, list[Incident]] = {}
        for incident in (*self.lasting.values(), *incidents):
            if incident.code not in hidden:
                grouped.setdefault(_key(incident), []).append(incident)

        self._streaks = {key[1:]: self._streaks.get(key[1:], 0) + 1 for key in grouped}
        withheld = {
            key
            for key in grouped
            if self._streaks[key[1:]] < rules.min_consecutive_polls.get(key[1], 1)
        }
        self.debounced.update({key[1:] for key in withheld})
        self._incidents = [_merge(same) for key, same in grouped.items() if key not in withheld]
        return {key[0] for key in withheld}

    def _heat(self, margin: int, limit: int | None) -> str | None:
        if limit is None:
            limit = self._settings.dcgm_fields_monitoring.gpu_temp_limit_slowdown_margin
        told = f"the thermal margin is {margin}°C, and the GPU slows down below {limit}°C"
        return told if margin < limit else None


def _key(incident: Incident) -> Key:
    return key_of(incident.check, incident.code, incident.gpu)


def _braking(reasons: int) -> str | None:
    return "the hardware power brake forces the clocks down" if reasons & _BRAKE_BIT else None


def _merge(same: list[Incident]) -> Finding:
    first = same[0]
    return Finding(
        check=first.check,
        code=first.code,
        gpu=first.gpu,
        text=", ".join(dict.fromkeys(incident.text for incident in same)),
        action=action_for(first.code, first.gpu),
    )
