"""`make chaos`: a long storm."""

import asyncio
import logging
import shutil
import tempfile
import time

import click

from tests.chaos.storm import Storm


async def run(seed, slots, cycles, faults):
    async with Storm.open(seed, slots) as storm:
        began = time.monotonic()
        await storm.rage(cycles, faults, seconds=max(cycles, faults) * 20)
        calm = time.monotonic()
        violations = await storm.calm()
        print(f"seed {seed}, {slots} slots, {calm - began:.0f}s of faults")
        print(f"{storm.cycles} power cycles, {storm.faults.total()} faults")
        for name, count in storm.faults.most_common():
            print(f"  {count:4} {name}")
        print(f"{storm.wakes_in_vain} wakes timed out on a machine that was on and absent")
        print(f"{len(violations)} violations", *violations, sep="\n  ")
        if violations:
            kept = shutil.copy(storm.lab.operator.process.log, tempfile.mkdtemp(prefix="chaos-"))
            print(f"The operator's log is {kept}")
        return violations


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1)
@click.option("--slots", default=9, type=click.IntRange(3))
@click.option("--cycles", default=200)
@click.option("--faults", default=200)
def main(**options):
    logging.disable()
    raise SystemExit(bool(asyncio.run(run(**options))))


main()
