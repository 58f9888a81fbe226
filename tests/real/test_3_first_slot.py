"""docs/first-slot.md, typed as it stands."""

from tests.manual import blocks, page
from tests.real import switches
from tests.real.home import NAMESPACE


async def test_the_first_slot_works_as_written(home, desktop_asleep):
    # The README has had its reader make this Secret, and this page does so too.
    await home.shell(f"kubectl delete secret bmc --namespace {NAMESPACE}")
    (pool,) = blocks(page("first-slot"))
    (home.directory / "pool.yaml").write_text(pool)
    output = ""
    for commands in blocks(page("first-slot"), "sh"):
        output += await home.shell(commands.replace("YOUR-PASSWORD", switches.PASSWORD))

    assert home.rack.commands == ["ipmi soft", "ipmi on", "ipmi soft", "ipmi on"]
    assert "pod/trial condition met" in output
    assert "it runs default/trial" in output
    assert (await home.node(home.rack))["metadata"]["labels"]["pool.example.com/disk"] == "ssd"
    assert await home.events(home.rack, "ReadinessGateTimeout") == []
