import pytest

from sayso.config.home import Home
from sayso.core.call import Server
from sayso.core.roles import PERMISSIONS, Actor, Role
from sayso.service.context import Service
from sayso.service.controls import policy_changes
from sayso.service.log import export
from sayso.service.requests import presence, submissions
from tests.support.templates import migrated_sqlite_file

AGENT = Actor("coder", PERMISSIONS[Role.AGENT])
ADMIN = Actor("ada", PERMISSIONS[Role.ADMIN])


@pytest.fixture
def home(tmp_path, new_database_url):
    if (url := new_database_url(migrated=True)) is None:
        (tmp_path / "sayso.db").write_bytes(migrated_sqlite_file())
    return Home(tmp_path, url)


@pytest.fixture
def service(home, request):
    service = Service(home, "http://127.0.0.1:1")
    policy_changes.start(service)
    presence.open_relay(service, AGENT, "relay", Server("sim", "fingerprint", "sim"))
    yield service
    if not request.node.get_closest_marker("spoils_the_log"):
        export.verify(service)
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
    return submissions.submit(service, AGENT, "relay", submission)


def rows(service, table):
    """Straight from the store."""
    with getattr(service, "database", service).exporting() as connection:
        return connection.execute(table.select().order_by(*table.primary_key)).all()
