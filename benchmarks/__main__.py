"""The command behind `make bench`. It prints a Markdown table, a row at a time."""

import asyncio
import dataclasses

import click

from autoscaler.lab import LabError
from benchmarks.caller import Caller
from benchmarks.figures import Figure, Plan, Run


def row(figure: Figure) -> str:
    """Return the figure as a row of the table."""

    def shown(value: float | None) -> str:
        digits = ".0f" if value and value >= 100 else ".3g"
        return "" if value is None else f"{value:{digits}} {figure.unit}".strip()

    limit, verdict = shown(figure.limit), "met" if figure.holds else "**missed**"
    if figure.relative:
        limit, verdict = f"{figure.limit}x", f"{figure.score:.2f}x, {verdict}"
    cells = (figure.name, shown(figure.value), shown(figure.baseline), limit, verdict)
    return f"| {' | '.join(cells)} | {shown(figure.peer)} |"


async def report(plan: Plan) -> None:
    """Run the benchmark, and print each row as soon as it is measured."""
    click.echo("| Figure | Measured | Baseline | At most | | Go operator |\n" + "|---" * 6 + "|")
    with Caller() as caller:
        async for figure in Run(plan, caller).figures():
            click.echo(row(figure))


@click.command(
    params=[
        click.Option(
            [f"--{field.name.replace('_', '-')}"], type=click.IntRange(1), default=field.default
        )
        for field in dataclasses.fields(Plan)
    ],
    context_settings={"show_default": True},
)
def main(**plan: int) -> None:
    """Measure the operator on pools of three sizes. A missed target is no failure."""
    try:
        asyncio.run(report(Plan(**plan)))
    except LabError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
