"""Support for the commands whose libraries are an optional extra of the package."""

from collections.abc import Iterator
from contextlib import contextmanager

import click


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into an error that says which extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f"this command needs the module {error.name}: install the package with its "
            f"`{extra}` extra, such as `pip install '.[{extra}]'` in a checkout"
        ) from error
