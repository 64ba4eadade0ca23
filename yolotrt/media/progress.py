"""Progress on standard error, shown only once the work proves long."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TypeVar

_T = TypeVar("_T")
_TERMINAL_DELAY, _LOG_INTERVAL = 1.0, 10.0
_UNIT = " frames"


def with_progress(items: Generator[_T, None, None], total: int | None) -> Generator[_T, None, None]:
    """The same items, with a bar on a terminal, and else a line at ever longer intervals."""
    terminal = sys.stderr.isatty()
    started, show_after = None, _TERMINAL_DELAY if terminal else _LOG_INTERVAL
    with closing(items):
        for done, item in enumerate(items, 1):
            started = started or time.monotonic()  # start-up does not count
            yield item
            if (elapsed := time.monotonic() - started) < show_after or done == total:
                continue
            if terminal:
                yield from _with_bar(items, done, total)
                return
            from tqdm import tqdm

            line = tqdm.format_meter(done, total or 0, elapsed, unit=_UNIT, ascii=True)
            print(line, file=sys.stderr)
            show_after = max(elapsed + _LOG_INTERVAL, 1.25 * elapsed)


def _with_bar(items: Iterator[_T], done: int, total: int | None) -> Iterator[_T]:
    from tqdm import tqdm

    log, shares_screen = logging.getLogger("yolotrt"), sys.stdout.isatty()
    with tqdm(total=total, initial=done, unit=_UNIT, mininterval=0.2) as bar:

        def make_room(_: logging.LogRecord) -> bool:
            bar.clear()
            return True

        log.addFilter(make_room)
        try:
            for item in items:
                if shares_screen:
                    bar.clear()
                yield item
                bar.update()
                if shares_screen:
                    sys.stdout.flush()
                    bar.refresh()
        finally:
            log.removeFilter(make_room)
