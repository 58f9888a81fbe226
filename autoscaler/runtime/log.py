"""Structured logs: a fixed message, and whatever varies as JSON fields.

Text from users therefore never breaks a line or forges one.
"""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any


class Logger:
    """A logger whose keyword arguments become the JSON fields of the line."""

    def __init__(self, name: str) -> None:
        self._logger = logging.getLogger(name)

    def debug(self, message: str, /, **fields: Any) -> None:
        self._logger.debug(message, extra={"fields": fields})

    def info(self, message: str, /, **fields: Any) -> None:
        self._logger.info(message, extra={"fields": fields})

    def warning(self, message: str, /, **fields: Any) -> None:
        self._logger.warning(message, extra={"fields": fields})

    def exception(self, message: str, /, **fields: Any) -> None:
        self._logger.exception(message, extra={"fields": fields})


class Formatter(logging.Formatter):
    """Formats a record as one line, of JSON or of text followed by its JSON fields."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {
            "time": moment.replace("+00:00", "Z"),
            "level": record.levelname,
            "logger": record.name,
            "msg": " ".join(record.getMessage().splitlines()),
        }
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps({**fields, **head}, default=str)
        return " ".join([*head.values(), *([json.dumps(fields, default=str)] if fields else [])])


def configure(level: str, as_json: bool) -> None:
    """Send all logs to stderr, and keep the libraries' to warnings and errors."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Formatter(as_json))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    for library in ("asyncio", "aiohttp", "grpc", "kubernetes"):
        logging.getLogger(library).setLevel(logging.WARNING)
