"""The table of abilities agrees with the `Power` model, the implementations and the manual."""

import pkgutil
import re
import socket
import tomllib
from contextlib import closing
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from autoscaler.api.claim import Direction, PowerRun
from autoscaler.api.config import Config
from autoscaler.api.power import ABILITIES, Driver, Power
from autoscaler.lab import HOST
from autoscaler.policy import power_drivers
from autoscaler.power import ACTIONS, Misconfigured, Unreached, drivers, main
from tests.harness import ROOT

HOST_KEY = Ed25519PrivateKey.generate().public_key()
LOGIN = {"username": "admin", "secretName": "login"}
REQUEST = {"url": f"http://{HOST}/"}
# For each driver that runs in a pod, settings that give it all of its abilities.
EXAMPLES = {
    "ipmi": {"host": HOST, **LOGIN},
    "redfish": {**REQUEST, **LOGIN},
    "wakeOnLan": {"mac": "02:00:5e:10:00:01", "address": HOST},
    "ssh": {
        "host": HOST,
        "hostKey": HOST_KEY.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
        **LOGIN,
    },
    "http": {
        **dict.fromkeys(("startup", "shutdown", "cut"), REQUEST),
        "state": {**REQUEST, "onValue": "1", "offValue": "0"},
        **LOGIN,
    },
}
IN_A_POD = [driver for driver, abilities in ABILITIES.items() if abilities.implementation]
MANUAL = (ROOT / "docs" / "drivers.md").read_text()


def example(driver):
    return Power.model_validate({driver: EXAMPLES[driver]})


def test_each_driver_has_a_name_a_declaration_and_a_field():
    shared = {"allowPowerCut", "cutDelay", "repeatAfter", "nodeSelector", "tolerations"}
    fields = {
        field.alias: field.annotation
        for field in Power.model_fields.values()
        if field.alias not in shared
    }
    assert set(ABILITIES) == set(Driver)
    assert fields == {driver: entry.settings | None for driver, entry in ABILITIES.items()}


def test_each_implementation_is_declared_with_an_extra_that_exists():
    modules = pkgutil.iter_modules(drivers.__path__, f"{drivers.__name__}.")
    implemented = {
        f"{module.name}:{name}"
        for module in modules
        for name, value in vars(pkgutil.resolve_name(module.name)).items()
        if name.endswith("Driver") and value.__module__ == module.name
    }
    assert implemented == {ABILITIES[driver].implementation for driver in IN_A_POD}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {entry.extra for entry in ABILITIES.values()} <= set(project["optional-dependencies"])


@pytest.mark.parametrize("driver", IN_A_POD)
def test_a_driver_tries_the_network_for_just_what_it_declares(driver, power, monkeypatch):
    def no_such_host(*_, **__):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", no_such_host)
    abilities, settings = ABILITIES[driver], example(driver).settings_of(driver)
    with closing(main.load_driver(settings, power.credentials)) as implementation:
        if abilities.state:
            with pytest.raises(Unreached):
                implementation.state()
        else:
            assert implementation.state() is None
        for verb, action in ACTIONS.items():
            if getattr(abilities, action):
                implementation.check(verb)
                with pytest.raises(Unreached):
                    implementation.send(verb)
            else:
                with pytest.raises(Misconfigured, match=f"{driver} cannot {verb.value}"):
                    implementation.check(verb)


@pytest.mark.parametrize("driver", IN_A_POD)
def test_a_pod_gets_the_network_and_the_secret_that_are_declared(driver):
    run = PowerRun(job="job", attempt=1, driver=driver)
    pod = power_drivers.pod_spec(example(driver), run, Direction.STARTUP, timedelta(), Config())
    abilities = ABILITIES[driver]
    assert pod.host_network is (abilities.host_network or None)
    assert bool(pod.volumes) is abilities.takes_secret


def test_the_manuals_table_shows_the_declared_abilities():
    def cell(abilities, action):
        declared = getattr(abilities, action)
        if isinstance(declared, str):
            return f"`{declared}`"
        return ("yes" if abilities.implementation else "a person") if declared else ""

    table = MANUAL.partition("| Driver |")[2].partition("\n\n")[0].splitlines()[2:]
    rows = [[text.strip() for text in row.split("|")[1:6]] for row in table]
    assert {name: cells for name, *cells in rows} == {
        f"`{driver}`": [cell(entry, action) for action in ("startup", "shutdown", "cut", "state")]
        for driver, entry in ABILITIES.items()
    }


def test_the_manual_gives_the_declared_precedence():
    section = MANUAL.partition("## Choosing and repeating")[2].partition("\n## ")[0]
    named = dict.fromkeys(name for name in re.findall(r"`(\w+)`", section) if name in ABILITIES)
    assert list(named) == list(ABILITIES)
