"""Keeps Dask's profiler from freezing a Python 3.11 process in which threads start.

If garbage is collected inside `sys._current_frames` while a thread starts or ends, the interpreter deadlocks
(python/cpython#106883). Dask calls it a hundred times a second, and training starts threads at every step.
"""

import gc
import sys
import threading
from types import FrameType

_current_frames, _one_at_a_time = sys._current_frames, threading.RLock()


def _without_collecting() -> dict[int, FrameType]:
    with _one_at_a_time:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return _current_frames()
        finally:
            if collecting:
                gc.enable()


if sys.version_info < (3, 12):
    sys._current_frames = _without_collecting
