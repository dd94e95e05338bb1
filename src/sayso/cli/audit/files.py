"""An export's folder, and walking the live log with a progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

import click

from sayso.audit import pages
from sayso.client.person import PersonApi

CHECKPOINT, ENTRIES, CONTENTS, LEAVES = "checkpoint", "entries.jsonl", "contents.jsonl", "leaves"
_WORTH_A_BAR = 20_000


@contextmanager
def progress(label: str, size: int) -> Iterator[Callable[[int], None]]:
    is_hidden = size < _WORTH_A_BAR or not sys.stderr.isatty()
    with click.progressbar(length=size, label=label, file=sys.stderr, hidden=is_hidden) as bar:
        yield bar.update


def walk(api: PersonApi, label: str, take: Callable[[pages.Page], None]) -> str:
    """Returns the checkpoint of all that was taken."""
    log = pages.Walk(
        lambda: api.get("/log/checkpoint")["checkpoint"],
        lambda start, end: cast(pages.Page, api.get("/log/export", start=start, end=end)),
    )
    with progress(label, log.size) as advance:
        for page in log:
            take(page)
            advance(page["count"])
    return log.note
