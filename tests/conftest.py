import pytest

from tests.support.installation import Installation

pytest_plugins = ["tests.support.browser", "tests.support.postgres"]


@pytest.fixture
def sayso(tmp_path):
    installation = Installation(tmp_path)
    yield installation
    installation.close()
    assert installation.crashes() == []


@pytest.fixture(scope="module")
def shared_sayso(tmp_path_factory):
    """For tests that leave nothing behind that another could notice."""
    installation = Installation(tmp_path_factory.mktemp("shared"))
    yield installation
    installation.close()
    assert installation.crashes() == []


@pytest.fixture
def server(sayso):
    return sayso.simulator()


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    return folder
