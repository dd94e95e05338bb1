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


def walk(api: PersonApi, label: str, on_page: Callable[[pages.Page], None]) -> str:
    """Calls `on_page` for each page of the live log, and returns the checkpoint that covers them."""
    log = pages.Walk(
        lambda: api.get("/log/checkpoint")["checkpoint"],
        lambda start, end: cast(pages.Page, api.get("/log/export", start=start, end=end)),
    )
    with progress(label, log.size) as advance:
        for page in log:
            on_page(page)
            advance(page["count"])
    return log.note
