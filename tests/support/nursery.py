"""An installation whose first service is forked, for the tests that are not about how it starts."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

from sayso.config import environment
from tests.support.installation import Installation


@cache
def _forker():
    # With this word on its command line, a child is found and ended as any service started on demand is.
    command = [sys.executable, Path(__file__).with_name("forker.py"), "--on-demand"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


class QuickInstallation(Installation):
    def _start_first_service(self):
        if self.home.address() is None and "SAYSO_URL" not in self.environment:
            self.home.prepare()
            variables = {**environment.for_service(self.home), "BROWSER": self.environment["BROWSER"]}
            print(json.dumps(variables), file=_forker().stdin, flush=True)
            _forker().stdout.readline()

    def run(self, *arguments, **options):
        if arguments[:2] == ("token", "create") and not options:
            self._start_first_service()
        return super().run(*arguments, **options)

    def relay(self, *arguments, **options):
        if not any(name.startswith("SAYSO_") for name in options):
            self._start_first_service()
        return super().relay(*arguments, **options)

    def approval_tools(self, *arguments, **options):
        if not options:
            self._start_first_service()
        return super().approval_tools(*arguments, **options)
