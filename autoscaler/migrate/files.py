"""`migrate PATH...`: converts every file first, and only then prints or writes."""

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
    if len(contents) == 1:
        return contents[0]
    pieces = []
    for content in contents:
        text = content.decode(documents.encoding_of(content), "replace").removeprefix(documents.BOM)
        is_json = text.lstrip().startswith("{")  # objects in a row are no YAML stream
        for piece in [text[a:b] for a, b in documents.spans(text)] if is_json else [text]:
            if piece.strip():
                opening = "" if piece.startswith("---") else "---\n"
                pieces.append(opening + piece + ("" if piece.endswith("\n") else "\n"))
    return "".join(pieces).encode()


def _stage(target: Path, content: bytes, staged: dict[Path, Path]) -> None:
    descriptor, name = tempfile.mkstemp(prefix=".migrate-", dir=target.parent)
    staged[target] = Path(name)
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(descriptor)
    with suppress(PermissionError, AttributeError):  # not root, or Windows
        os.chown(name, target.stat().st_uid, target.stat().st_gid)
    shutil.copymode(target, name)


def _write(contents: Mapping[str, bytes]) -> None:
    """All are written beside their targets before the first is replaced."""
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
    report = manifests.Report()
    old, new, names = {}, {}, []
    for found in documents.contents(paths):
        if isinstance(found, Document):
            names.append(found.file)
            report.add(found, *found.findings)
        else:
            name, old[found[0]] = found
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
