"""The real service, with the limits that its argument names in JSON, and a soft limit of 1,024 descriptors."""

import json
import resource
import sys
import threading

from sayso.core import limits

threading.stack_size(limits.MIB)  # A cap on memory counts each thread's whole stack.
vars(limits).update(json.loads(sys.argv[1]))
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

from sayso.config.environment import Environment  # noqa: E402
from sayso.server.node import serve  # noqa: E402

serve(Environment.take().home, on_ready=lambda url: print(url, flush=True))
