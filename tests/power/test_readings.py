"""What the answers of the hardware amount to."""

import pytest

from autoscaler.api.power import Http, Ipmi, Reading, Source
from autoscaler.power import State
from autoscaler.power.readings import Observation, may_be_a_dip, observe, parse_watts, weigh

ON, OFF = State.ON, State.OFF
REQUEST = {"url": "http://plug.example.com/"}
SWITCH = {"startup": REQUEST, "cut": REQUEST, "state": REQUEST | {"onValue": "1", "offValue": "0"}}
METER = {"meter": REQUEST | {"offBelowWatts": 5}}
SETTINGS = {
    "bmc": Ipmi(host="bmc.example.com", secret_name="bmc"),
    "plug": Http.model_validate(SWITCH),
    "metered plug": Http.model_validate(SWITCH | METER),
    "kvm": Http.model_validate(SWITCH | {"shutdown": REQUEST}),
    "metered kvm": Http.model_validate(SWITCH | METER | {"shutdown": REQUEST}),
}


@pytest.mark.parametrize(
    ("value", "watts"),
    [
        (0, 0),
        (-0.0, 0),
        (45, 45),
        (0.6, 0.6),
        (1e-05, 1e-05),
        ("45.2", 45.2),
        (" 45.2 W\r\n", 45.2),
        ("45W", 45),
        ("45\N{NO-BREAK SPACE}W", 45),
        ("45,2 W", 45.2),
        ("0.25 kW", 250),
        ("500 mW", 0.5),
    ],
)
def test_watts_are_read_as_meters_write_them(value, watts):
    assert parse_watts(value) == watts


@pytest.mark.parametrize(
    "value",
    [
        *(None, "", "unavailable", "unknown", False, True, [0], {"power": 0}),
        *(-0.1, "-320", float("nan"), "NaN", float("inf"), "1e999", 65535, 10**400),
        *("0.3 kWh", "0.4 A", "3 MW", "1,234", "0 0", "<p>0</p>", "0" * 2**20 + "!"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_anything_else_is_no_reading(value):
    assert parse_watts(value) is None


@pytest.mark.parametrize(
    ("device", "reported", "watts", "expected"),
    [
        ("bmc", ON, None, (True, "ipmi", None)),
        ("bmc", State.STARTING, None, (True, "ipmi", None)),
        ("bmc", State.STOPPING, None, (True, "ipmi", None)),
        ("bmc", OFF, None, (False, "ipmi", None)),
        ("bmc", None, None, None),
        ("plug", ON, None, None),
        ("plug", OFF, None, (False, "http", None)),
        ("metered plug", ON, 5, (True, "meter", 5)),
        ("metered plug", ON, 4.9, (False, "meter", 4.9)),
        ("metered plug", ON, None, None),
        ("metered plug", OFF, 45, (False, "http", None)),
        ("metered plug", None, 0, (False, "meter", 0)),
        ("kvm", ON, None, (True, "http", None)),
        ("kvm", OFF, None, (False, "http", None)),
        ("metered kvm", ON, 1, (False, "meter", 1)),
        ("metered kvm", OFF, 320, (True, "meter", 320)),
    ],
)
def test_what_a_state_and_a_meter_show(device, reported, watts, expected):
    observation = observe(SETTINGS[device], reported, watts)
    reading = observation.reading
    assert (reading and (reading.is_on, reading.source, reading.watts)) == expected
    assert may_be_a_dip(observation) == (expected is not None and expected[:2] == (False, "meter"))


def test_a_driver_with_unknown_settings_has_a_state_and_no_reading():
    observation = observe(None, ON, None)
    assert (observation.is_on, observation.reading) == (True, None)


def test_on_wins_over_off_and_off_over_nothing():
    nothing, off = Observation(ON), Observation(OFF, OFF, Source.IPMI)
    ssh, meter = Observation(None, ON, Source.SSH), Observation(ON, ON, Source.METER, 320)
    assert weigh([]).reading is None
    assert weigh([nothing, off]) is off
    assert weigh([off, ssh, nothing]) is ssh
    assert weigh([ssh, off, meter]).reading == Reading(is_on=True, source="meter", watts=320)
