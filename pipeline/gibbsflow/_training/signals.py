"""Ctrl-C and SIGTERM while training: first save the work, then let the program's own handler have its say."""

import signal
import threading
import time
from typing import Any, Self

_ECHO_SECONDS = 1.0
"""`timeout` and other wrappers pass on a signal that the process group has had already."""


class Signals:
    """In its block, a signal raises KeyboardInterrupt. After `defer`, only a second one does."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.repeated = False
        self._deferring, self._echo_until = False, 0.0
        self._theirs: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._theirs[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        for number, handler in self._theirs.items():
            signal.signal(number, handler)
        # Python's own handler would only hide the exception that is on its way.
        if self.received and not (kind and self._theirs[self.received] is signal.default_int_handler):
            signal.raise_signal(self.received)

    def defer(self) -> None:
        self._deferring = True

    def obey(self) -> None:
        """Stop deferring, and act on a signal that came meanwhile."""
        self._deferring = False
        if self.received:
            raise KeyboardInterrupt

    def _handle(self, number: int, _: object) -> None:
        if time.monotonic() > self._echo_until:
            self.repeated = self.received is not None
            self.received, self._echo_until = number, time.monotonic() + _ECHO_SECONDS
            if self.repeated or not self._deferring:
                raise KeyboardInterrupt
