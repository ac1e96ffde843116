"""The log on standard error, cleared of credentials."""

import logging
import os
import sys

from rerunwatch.daemon.text import clean_text, redact


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        record.message = clean_text(record.message)
        return super().formatMessage(record)

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        return text if getattr(record, "public", False) else redact(text)


def log_crash(_: object, error: BaseException, __: object) -> None:
    """For sys.excepthook, whose own traceback would not be cleared of credentials."""
    logging.getLogger("rerunwatch").critical("Ended by a fault of its own", exc_info=error)


def start_logging(*, stamped: bool = False) -> None:
    handler = logging.StreamHandler(sys.stderr)
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "  # journald adds its own
    layout = f"{stamp}%(levelname)-7s %(message)s" if stamped else "%(message)s"
    handler.setFormatter(_Formatter(layout, "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("rerunwatch").setLevel(logging.INFO)
