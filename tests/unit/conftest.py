import os

import pytest
from hypothesis import Phase, settings

from sayso.config.home import Home
from sayso.core.call import Server
from sayso.core.roles import PERMISSIONS, Actor, Role
from sayso.service import exporting, presence, reloading, submitting
from sayso.service.context import Service

phases = [Phase.explicit, Phase.generate] if os.environ.get("NO_SHRINKING") else list(Phase)
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200, phases=phases
)
settings.load_profile("seeded")

AGENT = Actor("coder", PERMISSIONS[Role.AGENT])
ADMIN = Actor("ada", PERMISSIONS[Role.ADMIN])


@pytest.fixture
def home(tmp_path):
    """A module overrides this to run on PostgreSQL too."""
    return Home(tmp_path)


@pytest.fixture
def service(home, request):
    service = Service(home, "http://127.0.0.1:1")
    reloading.start(service)
    presence.open_relay(service, AGENT, "relay", Server("sim", "fingerprint", "sim"))
    yield service
    if not request.node.get_closest_marker("spoils_the_log"):
        exporting.verify(service)
    service.close()


def submit(service, waiter, tool="write", definition=None, **arguments):
    submission = {
        "waiter": waiter,
        "tool": tool,
        "definition": definition,
        "arguments": arguments,
        "input": None,
        "idempotency_key": None,
    }
    return submitting.submit(service, AGENT, "relay", submission)
