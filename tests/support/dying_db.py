"""`sayso db`, which kills itself at one step of a write: dying_db.py STEP db ...

STEP is the name of a method of the engine, after which it dies, or the number of a call of any of them.
"""

import itertools
import os
import signal
import sys

from sayso.cli import main
from sayso.database import calls, guard
from sayso.database.mysql.engine import Mysql
from sayso.database.postgres.engine import Postgres
from sayso.database.sqlite import Sqlite

STEP = sys.argv.pop(1)
numbers, writing = itertools.count(1), []


def deadly(owner, name, label=None):
    original = getattr(owner, name)

    def method(*arguments, **keywords):
        if name == "write":
            writing.append(True)
        result = original(*arguments, **keywords)
        if writing and STEP in (label or name, str(next(numbers))):
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, method)


for engine in (Postgres, Mysql, Sqlite):
    for each in ("_begin", "fetch", "run", "commit"):
        deadly(engine, each)
deadly(guard, "write")
deadly(calls.Call, "_leave_to_commit", "prepare")
main()
