"""How log messages reach people: plain lines on standard error, or JSON lines."""

import json
import logging
import math
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from typing import Any

logger = logging.getLogger("gibbsflow")

# Control characters, Unicode's own line breaks, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A flag with any value. A command in backticks matches whole, so that it keeps its flags.
_FLAG = re.compile(
    r"`[^`]*`|(?<!\S)--(?P<flag>[a-z][a-z-]*)"
    r"(?: (?:(?P<literal>%[dr]|\d+(?:\.\d+)?)|(?P<text>%s|none|all|files))(?!\w))?"
)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def json_line(value: Any) -> str:
    """Strict JSON: NaN and infinities become null, NumPy scalars numbers, and paths text."""

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: plain(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [plain(each) for each in item]
        if hasattr(item, "tolist"):
            return plain(item.tolist())
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(plain(value), default=str)


class _ThreadFilters(threading.local):
    """Each thread's own filters. The logger's list must not change while another thread goes through it."""

    def __init__(self) -> None:
        self._filters: list[Callable[[logging.LogRecord], bool]] = []

    def filter(self, record: logging.LogRecord) -> bool:
        return all(passes(record) for passes in self._filters)

    @contextmanager
    def adding(self, passes: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
        self._filters.append(passes)
        try:
            yield
        finally:
            self._filters.remove(passes)


_thread_filters = _ThreadFilters()


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Give a list that fills with the warnings that this thread logs. They are still shown as usual."""
    noted: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING:
            noted.append(printable(record.getMessage()))
        return True

    with _thread_filters.adding(note):
        yield noted


def silenced() -> AbstractContextManager[None]:
    """Drop what this thread logs: for a trial of steps that will be taken again."""
    return _thread_filters.adding(lambda record: False)


class _Lines(logging.Handler):
    """Writes to whatever `sys.stderr` is now, which a live progress bar or a notebook replaces."""

    as_json = False
    always = False
    """Set by the command line, whose standard error this is."""

    def emit(self, record: logging.LogRecord) -> None:
        if not self.always and (logging.root.handlers or len(logger.handlers) > 1):
            return  # The application set up logging, and would show each message twice.
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except Exception:
            self.handleError(record)

    def format(self, record: logging.LogRecord) -> str:
        if self.as_json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
            return json_line(line | getattr(record, "fields", {}))
        label = f"{record.levelname.title()}: " if record.levelno >= logging.WARNING else ""
        # A traceback's lines are indented, so that none of them can pass for a message.
        text = super().format(record if self.always else _with_keywords(record))
        return "\n    ".join(map(printable, (label + text).split("\n")))


def _with_keywords(record: logging.LogRecord) -> logging.LogRecord:
    """The record for a Python caller. Only its template is respelled, as the arguments hold users' text."""

    def keyword(found: re.Match[str]) -> str:
        if not found["flag"]:
            return found[0]
        name = found["flag"].replace("-", "_")
        if found["text"]:
            return f'{name}="{found["text"]}"'
        return f"{name}={found['literal']}" if found["literal"] else f"`{name}`"

    return logging.makeLogRecord(vars(record) | {"msg": _FLAG.sub(keyword, str(record.msg))})


def _on_one_line(record: logging.LogRecord) -> bool:
    """A file's name must not forge a line, whichever handler writes the message. JSON escapes it anyway."""
    message = record.getMessage()
    if not lines.as_json and _UNPRINTABLE.search(message):
        record.msg, record.args = printable(message), ()
    return True


lines = _Lines()
logger.addHandler(lines)
logger.addFilter(_on_one_line)
logger.addFilter(_thread_filters)
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)
