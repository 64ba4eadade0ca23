"""`cache`: lists or clears the cached engines. Downloaded weights stay."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from yolotrt.runtimes import cache
from yolotrt.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete them; weights are kept")


def run(args: Namespace) -> int:
    entries = cache.entries()
    for entry in entries:
        if args.clear:
            entry.path.unlink(missing_ok=True)
        else:
            print(f"{entry.size / 1e6:8.1f} MB  {printable(entry.label)}")
    print(f"{'Cleared ' if args.clear else ''}{cache.summary(entries)}")
    return 0
