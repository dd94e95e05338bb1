"""The real service, with a clock that a test can put forward by writing seconds into a file."""

import sys
import time
from pathlib import Path

from sayso.config.environment import Environment
from sayso.server.node import serve


def main(shift):
    serve(
        Environment.take().home,
        on_demand=True,
        on_ready=lambda url: print(url, flush=True),
        clock=lambda: time.time() + float(Path(shift).read_text()),
    )


if __name__ == "__main__":
    main(sys.argv[1])
