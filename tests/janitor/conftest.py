import os

import pytest

from tests.janitor.harness import JanitorHarness
from tests.janitor.smi import Smi


@pytest.fixture
async def janitor_harness(lab):
    janitor_harness = JanitorHarness(lab)
    await janitor_harness.grant()
    yield janitor_harness
    await janitor_harness.clear()


@pytest.fixture
def smi(tmp_path, monkeypatch):
    """First on the PATH of whatever the test starts, the lab's pods included."""
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return Smi(tmp_path)
