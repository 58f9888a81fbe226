"""The real nvidia-ml-py, on our stub of its library."""

import ctypes

import pytest

from autoscaler.api.modules import DcgmMode
from autoscaler.api.monitor import Monitor
from autoscaler.gpuhealth.monitor.evaluator import Evaluator
from autoscaler.gpuhealth.monitor.nvml import NvmlSource
from autoscaler.gpuhealth.monitor.source import SourceError
from tests.builders import after
from tests.gpuhealth import hardware
from tests.gpuhealth.hardware import DATA_CENTRE, GEFORCE, LOST, Cards, uuid

AT_ONCE = {
    "dcgmHealthCheck": {"suppressedErrorCodes": []},
    "dcgmFieldsMonitoring": {
        "gpuPowerBrakeMonitoringEnabled": True,
        "gpuPowerBrakeMinConsecutivePolls": 1,
        "gpuTempLimitMinConsecutivePolls": 1,
    },
}


class Machine:
    """GPU 0 is a GeForce, and GPU 1 has every feature."""

    def __init__(self, cards):
        settings = Monitor.model_validate(AT_ONCE)
        self.set = cards.set
        self.seconds = self.step = 0
        self.source = NvmlSource(
            settings, lambda: after(self.seconds + self.step), lambda: self.seconds
        )
        self.evaluator = Evaluator(settings, DcgmMode.NVML)

    def poll(self, seconds_later=15):
        self.seconds += seconds_later
        self.evaluator.observe(self.source.read())
        return [
            (f.gpu.index, f.check, f.code.removeprefix("DCGM_FR_"), f.action)
            for f in self.evaluator.findings
        ]


@pytest.fixture
def machine(libnvml, tmp_path, monkeypatch):
    ctypes.CDLL(libnvml)  # from now on its name means this one, even beside a real driver
    monkeypatch.setenv("NVML_STUB", str(tmp_path))
    machine = Machine(Cards(libnvml, tmp_path, GEFORCE, DATA_CENTRE))
    machine.source.connect()
    yield machine
    machine.source.close()


def test_a_geforce_is_well_and_skips_what_it_lacks(machine):
    assert machine.poll() == []
    lacks = ("ECC", "row remapping", "retired pages")
    assert machine.evaluator.unsupported == {f"{what} on GPU 0" for what in lacks}


BRAKE = ("GpuPowerBrakeWatch", "GPU_HW_POWER_BRAKE_VIOLATION", "CONTACT_SUPPORT")
HOT = ("GpuThermalMarginWatch", "GPU_TEMP_HW_SLOWDOWN_VIOLATION", "CONTACT_SUPPORT")
OFF_THE_BUS = ("GpuAllWatch", "FALLEN_OFF_BUS", "RESTART_BM")
RESET = ("GpuDriverWatch", "GPU_RECOVERY_RESET", "COMPONENT_RESET")
PENDING = ("GpuMemWatch", "PENDING_PAGE_RETIREMENTS", "COMPONENT_RESET")


@pytest.mark.parametrize(
    ("gpu", "answers", "finding"),
    [
        (0, {"reasons": 0x80}, BRAKE),
        (0, {"reasons": hardware.NO_SUCH_FUNCTION, "old_reasons": 0x80}, BRAKE),
        (0, {"reasons": 0x4}, ("GpuPowerWatch", "CLOCKS_EVENT_POWER", "NONE")),
        (0, {"reasons": 0x40}, ("GpuThermalWatch", "CLOCKS_EVENT_THERMAL", "NONE")),
        (0, {"temperature": 95}, None),
        (0, {"temperature": 96}, HOT),
        (1, {"margin": -2}, None),
        (1, {"margin": -3}, HOT),
        (1, {"margin": -3, "field194": -5}, None),
        (0, {"field230": 1}, RESET),
        (0, {"field230": 2}, ("GpuDriverWatch", "GPU_RECOVERY_REBOOT", "RESTART_BM")),
        (0, {"field230": 4}, ("GpuDriverWatch", "GPU_RECOVERY_DRAIN_RESET", "COMPONENT_RESET")),
        (0, {"field230": 99}, ("GpuDriverWatch", "UNKNOWN", "CONTACT_SUPPORT")),
        (0, {"field230": "!2"}, None),
        (1, {"uncorrected": 1}, ("GpuMemWatch", "VOLATILE_DBE_DETECTED", "COMPONENT_RESET")),
        (1, {"remap_pending": 1}, PENDING),
        (1, {"retiring": 1}, PENDING),
        (1, {"remap_failed": 1}, ("GpuMemWatch", "ROW_REMAP_FAILURE", "CONTACT_SUPPORT")),
        (1, {"every": LOST}, OFF_THE_BUS),
        (1, {"every": "!16"}, RESET),
        (1, {"every": hardware.UNKNOWN}, ("GpuDriverWatch", "NVML_API", "CONTACT_SUPPORT")),
    ],
)
def test_a_fault_is_found_on_its_gpu_and_ends_with_its_cause(machine, gpu, answers, finding):
    assert machine.poll() == []
    machine.set(gpu, **answers)
    assert machine.poll() == ([(gpu, *finding)] if finding else [])
    machine.set(gpu, **dict.fromkeys(answers) | (GEFORCE, DATA_CENTRE)[gpu])
    assert machine.poll() == []


def test_replays_count_by_the_minute_against_the_links_speed(machine):
    machine.set(replays=5000)
    assert machine.poll() == []
    machine.set(replays=5016)  # 16 GT/s on 16 lanes allow 16
    assert machine.poll() == []
    machine.set(replays=5017)
    assert machine.poll() == [(0, "GpuPcieWatch", "PCI_REPLAY_RATE", "CONTACT_SUPPORT")]
    assert [bool(machine.poll()) for _ in range(4)] == [True, True, False, False]


def test_a_clock_that_is_set_back_does_not_add_up_replays(machine):
    machine.poll()
    machine.step = -7200
    for polls in range(1, 13):
        machine.set(replays=3 * polls)  # 12 a minute
        assert machine.poll() == []


def test_an_applications_xid_passes_and_a_fatal_one_lasts_until_it_is_cleared(machine):
    machine.poll()
    machine.set(xid=13)
    assert machine.poll() == [(0, "GpuAllWatch", "XID_ERROR", "NONE")]
    assert machine.poll() == []

    machine.set(1, xid=79)
    assert machine.poll() == machine.poll() == [(1, *OFF_THE_BUS)]
    assert str(machine.evaluator.findings[0]) == (
        f"ErrorCode:DCGM_FR_FALLEN_OFF_BUS GPU:1 PCI:00000000:02:00.0 GPU_UUID:{uuid(1)} "
        "Xid 79: the GPU has fallen off the bus Recommended Action=RESTART_BM;"
    )
    cleared = after(machine.seconds)
    machine.evaluator.forget(cleared)
    assert machine.poll() == []
    machine.set(1, xid=79)
    machine.poll()
    machine.evaluator.forget(cleared)
    assert machine.poll() == [(1, *OFF_THE_BUS)]


def test_a_gpu_that_was_lost_before_the_first_poll_is_reported_without_a_name(machine):
    machine.set(every=LOST)
    assert machine.poll() == [(0, *OFF_THE_BUS)]
    assert machine.evaluator.findings[0].gpu.uuid == ""


def test_a_card_without_xids_is_still_examined(machine):
    machine.set(events=None, field230=1)
    assert machine.poll() == [(0, *RESET)]
    assert "Xids on GPU 0" in machine.evaluator.unsupported


def test_when_no_gpu_answers_the_poll_fails(machine):
    for gpu in (0, 1):
        machine.set(gpu, every=hardware.UNKNOWN)
    with pytest.raises(SourceError, match="NVML: Unknown Error"):
        machine.poll()


@pytest.mark.parametrize(("count", "fragment"), [(hardware.NO_DRIVER, "Not Loaded"), (0, "no GPU")])
def test_without_a_driver_or_a_gpu_there_is_no_connection(machine, count, fragment):
    machine.source.close()
    machine.set(count=count)
    with pytest.raises(SourceError, match=fragment):
        machine.source.connect()
