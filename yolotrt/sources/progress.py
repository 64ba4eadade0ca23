"""A progress bar on standard error that appears only once the work proves long."""

from __future__ import annotations

import sys
import time
from collections.abc import Generator
from contextlib import closing
from typing import TypeVar

_T = TypeVar("_T")
_TERMINAL_DELAY, _LOG_INTERVAL = 1.0, 10.0


def with_progress(items: Generator[_T, None, None], total: int | None) -> Generator[_T, None, None]:
    terminal = sys.stderr.isatty()
    delay, show_at = _TERMINAL_DELAY if terminal else _LOG_INTERVAL, None
    with closing(items):
        for done, item in enumerate(items, 1):
            show_at = show_at or time.monotonic() + delay  # start-up does not count
            yield item
            if time.monotonic() >= show_at and done != total:
                break
        else:
            return

        from tqdm import tqdm

        shares_screen = terminal and sys.stdout.isatty()
        interval = 0.2 if terminal else _LOG_INTERVAL
        with tqdm(total=total, initial=done, unit=" frames", mininterval=interval) as bar:
            for item in items:
                if shares_screen:
                    bar.clear()
                yield item
                bar.update()
                if shares_screen:
                    bar.refresh()
