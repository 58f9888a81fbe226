"""The manual's commands, typed as they stand. Those that fit another test's story are there."""

import json
import re

from autoscaler.lab import HOST, bmc
from tests.harness import ROOT
from tests.manual import blocks, page, script, shell


async def test_the_first_slot_and_the_runbooks_work_as_written(lab, tmp_path):
    machine = await lab.site.add_running("rack-01")
    await lab.kubectl("delete", "secret", "bmc")
    await lab.start(group=None)
    await lab.site.register_webhooks()
    await lab.autoscale()

    (pool,) = blocks(page("first-slot"))
    here = f"host: {HOST}, port: {machine.bmc.port}"
    (tmp_path / "pool.yaml").write_text(re.sub("host: .*, port: 623", here, pool))
    for name in ("first-slot", "runbooks"):
        for commands in blocks(page(name), "sh"):
            await shell(commands, lab, {"YOUR-PASSWORD": bmc.PASSWORD}, cwd=tmp_path)
    assert machine.commands == ["soft", "on", "soft", "on", "soft"]
    assert (await lab.node("rack-01")).labels["pool.example.com/disk"] == "ssd"


async def test_a_driver_is_tried_by_hand_and_the_samples_are_validated(lab, tmp_path):
    machine = await lab.site.add_running("rack-01")
    here = {"rack-01-bmc.homelab.local": f"{HOST}, port: {machine.bmc.port}"}
    by_hand = script("drivers", "power status")
    await shell(by_hand, instead=here, cwd=tmp_path, stdin=f"{bmc.PASSWORD}\n")
    assert (machine.commands, machine.powered) == (["soft"], False)

    output = await shell(script("validation", "kustomize"), lab, cwd=ROOT)
    _, verdict, report = output.partition("0 errors, 0 warnings")
    assert verdict
    assert json.loads(report)["valid"]
