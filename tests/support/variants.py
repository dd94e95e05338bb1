"""Runs one test on both databases, and through both entrances.

In tests/promises and tests/service, a test that has a store runs on SQLite and on PostgreSQL, unless it is marked
`sqlite_only`. In a module marked `both_entrances`, `Installation.relay` gives a stdio relay once and a client of
the gateway once, unless the test is marked `stdio_only`. The gateway's turn is slow, unless it is `quick_gateway`.
"""

import pytest

ON_BOTH_DATABASES = ("promises", "service")
# The other promises meet PostgreSQL through the gateway, and the tests in `service` run all their SQL on both.
_OF_THE_STORE = ("test_released", "test_repeats", "test_policy_in_force")
SQLITE_AND_POSTGRES = ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)]


def pytest_configure(config):
    for marker in (
        "sqlite_only(reason)",
        "both_entrances",
        "stdio_only(reason)",
        "quick_gateway",
        "spare(when)",
    ):
        config.addinivalue_line("markers", f"{marker}: see tests/support/variants.py")


def pytest_generate_tests(metafunc):
    marks = {mark.name for mark in metafunc.definition.iter_markers()}

    def vary(fixture, usual, other, is_wanted):
        if fixture in metafunc.fixturenames:
            metafunc.parametrize(
                fixture, [usual, other] if is_wanted else [usual], indirect=True, scope="module"
            )

    if "both_entrances" in marks:
        gateway = pytest.param("gateway", marks=() if "quick_gateway" in marks else pytest.mark.slow)
        vary("entrance", "stdio", gateway, "stdio_only" not in marks)
    if metafunc.module.__name__.split(".")[1] in ON_BOTH_DATABASES:
        vary("store_kind", *SQLITE_AND_POSTGRES, "sqlite_only" not in marks)


def pytest_addoption(parser):
    parser.addoption(
        "--every-variant", action="store_true", help="With --all: also the variants that others cover."
    )


def pytest_collection_modifyitems(config, items):
    if config.option.all and not config.option.every_variant:
        spare = set(filter(_is_spare, items))
        config.hook.pytest_deselected(items=list(spare))
        items[:] = [item for item in items if item not in spare]


def _is_a_later_case(item):
    for mark in item.iter_markers("parametrize"):
        name, (first, *_) = mark.args[:2]
        if isinstance(name, str) and name in item.callspec.params:
            return item.callspec.params[name] != (first.values[0] if hasattr(first, "marks") else first)
    return False


def _is_spare(item):
    if not hasattr(item, "callspec"):
        return False
    varied, marks = item.callspec.params, {mark.name for mark in item.iter_markers()}
    if any(mark.kwargs["when"](varied) for mark in item.iter_markers("spare")):
        return True
    if varied.get("store_kind") == "postgres" and item.path.parent.name == "promises":
        if varied.get("entrance") != "gateway" and item.path.stem not in _OF_THE_STORE:
            return True
        # What differs between a test's own cases is covered on SQLite.
        if _is_a_later_case(item):
            return True
    # The entrance and the store hardly touch, so two of their four pairs cover both.
    is_paired = {"entrance", "store_kind"} <= varied.keys()
    if not is_paired or marks & {"stdio_only", "sqlite_only", "quick_gateway"}:
        return False
    return (varied["entrance"] == "stdio") != (varied["store_kind"] == "sqlite")


@pytest.fixture(scope="module")
def entrance(request):
    return getattr(request, "param", "stdio")


@pytest.fixture(scope="module")
def store_kind(request):
    return getattr(request, "param", "sqlite")


@pytest.fixture(scope="module")
def new_database_url(store_kind, request):
    """Makes an empty database and returns its URL. On SQLite it returns None, as `Home` expects."""
    if store_kind == "sqlite":
        yield lambda migrated=False: None
    else:
        with request.getfixturevalue("postgres").scratch_databases() as new_database:
            yield new_database


@pytest.fixture
def database_url(new_database_url):
    return new_database_url()
