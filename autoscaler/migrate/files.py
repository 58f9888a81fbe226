"""Runs `migrate PATH...`. It converts every file first, and only then prints or writes any."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import click

from autoscaler.migrate import manifests
from autoscaler.validate import documents
from autoscaler.validate.documents import Document
from autoscaler.validate.report import as_line, count, printable


def _as_one_stream(contents: list[bytes]) -> bytes:
    """Join the files' contents into one YAML stream. A single file is returned as it is."""
    if len(contents) == 1:
        return contents[0]
    pieces = []
    for content in contents:
        text = content.decode(documents.encoding_of(content), "replace").removeprefix(documents.BOM)
        is_json = text.lstrip().startswith("{")  # JSON objects need --- between them too.
        for piece in (
            [text[start:end] for start, end in documents.spans(text)] if is_json else [text]
        ):
            if piece.strip():
                opening = "" if piece.startswith("---") else "---\n"
                pieces.append(opening + piece + ("" if piece.endswith("\n") else "\n"))
    return "".join(pieces).encode()


def _stage(target: Path, content: bytes, staged: dict[Path, Path]) -> None:
    """Write a temporary file beside the target, with its owner and mode, and note it in
    `staged`.
    """
    descriptor, name = tempfile.mkstemp(prefix=".migrate-", dir=target.parent)
    staged[target] = Path(name)
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(descriptor)
    with suppress(PermissionError, AttributeError):  # chown needs root, and Windows has none.
        os.chown(name, target.stat().st_uid, target.stat().st_gid)
    shutil.copymode(target, name)


def _write(contents: Mapping[str, bytes]) -> None:
    """Replace the files. All new contents are on disk before the first file is replaced."""
    staged: dict[Path, Path] = {}
    name, outcome = "", "Nothing was written"
    try:
        for name, content in contents.items():
            _stage(Path(name).resolve(), content, staged)
        for name, (target, ready) in zip(contents, staged.items(), strict=True):  # noqa: B007
            ready.replace(target)
            outcome = "The files before it were written"
    except OSError as error:
        raise click.ClickException(
            printable(
                f"cannot write {name}: {error.strerror}: "
                f"make it and its directory writable, and run this again. {outcome}"
            )
        ) from error
    finally:
        for ready in staged.values():
            ready.unlink(missing_ok=True)


def migrate(paths: Iterable[Path], in_place: bool) -> None:
    """Convert the files, report each change, and print the result or write it in place."""
    report = manifests.Report()
    old, new, names = {}, {}, []
    for source in documents.contents(paths):
        if isinstance(source, Document):
            names.append(source.file)
            report.add(source, *source.findings)
        else:
            name, content = source
            old[name] = content
            names.append(name)
            new[name] = manifests.convert(name, old[name], report)
    if not names:
        raise click.ClickException(
            "there is no .yaml, .yml or .json file here: name some manifests"
        )

    order = {name: index for index, name in enumerate(names)}
    lines = [(c, "change") for c in report.changes] + [(f, "") for f in report.findings]
    for located, severity in sorted(lines, key=lambda row: (order[row[0].file], row[0].line)):
        click.echo(as_line(located, severity), err=True)
    if report.errors:
        click.echo(f"{count(report.errors, 'error')}, so nothing was written", err=True)
        raise SystemExit(1)
    changed = {name: content for name, content in new.items() if content != old[name]}
    if in_place:
        _write(changed)
    else:
        click.echo(_as_one_stream(list(new.values())), nl=False)
    summary = (
        f"{'Rewrote' if in_place else 'Converted'} {count(report.objects, 'object')} in "
        f"{count(len(changed), 'file')}: {count(len(report.changes), 'change')}"
        if changed
        else "Nothing to convert: 0 changes"
    )
    click.echo(f"{summary}, {count(len(report.findings), 'warning')}", err=True)
