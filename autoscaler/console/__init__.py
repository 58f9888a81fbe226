"""What `status`, `wake`, `sleep` and `why` do. They act with the user's own rights."""

import json
from collections.abc import Sequence

import click


def plain(text: str) -> str:
    """Return the text without control characters, so that no quoted text steers the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def print_json(value: object, one_line: bool = False) -> None:
    click.echo(json.dumps(value, indent=None if one_line else 2))


def table(head: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return the rows as aligned columns under a heading."""
    cells = [list(head), *([plain(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
