"""The real service, with a clock that a test can put forward by writing seconds into a file."""

import sys
import time
from pathlib import Path

from sayso.config.environment import Environment
from sayso.core import limits
from sayso.server.node import serve


def main(shift):
    if not Path(shift).with_name("may-leave").exists():  # A jump of a day would count as a day of no use.
        limits.IDLE_EXIT = float("inf")
    serve(
        Environment.take().home,
        on_demand=True,
        on_ready=lambda url: print(url, flush=True),
        clock=lambda: time.time() + float(Path(shift).read_text()),
    )


if __name__ == "__main__":
    main(sys.argv[1])
