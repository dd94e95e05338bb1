"""An undo does not take back the work of a call that ran at the same time."""

import pytest

from sayso.workspace import undo
from tests.support.workspaces import LINES, Workspace


@pytest.fixture
def ours(tmp_path):
    return Workspace.with_git(tmp_path)


@pytest.fixture
def theirs(ours):
    return Workspace(ours.root, ours.home)


def undone(ours, theirs):
    plan = undo.plan(ours.home, ours.spans, theirs.spans)
    undo.apply(ours.home, ours.spans, plan.state, theirs.spans)
    return [[name.removeprefix(f"{ours.root}/") for name in names] for names in (plan.spared, plan.disputed)]


@pytest.mark.parametrize("names", [(), ("a.txt", "b.py")])
def test_their_files_and_lines_are_spared(ours, theirs, names):
    with ours.call():
        ours.edit("line 1", "ours")
        with theirs.call(*names):
            theirs.edit("line 10", "theirs")
            theirs.write({"b.py": "theirs"})
        ours.edit("line 20", "ours too")
    assert undone(ours, theirs) == [["a.txt", "b.py"], []]
    assert (ours.read("a.txt"), ours.read("b.py")) == (LINES.replace("line 10", "theirs"), "theirs")


def test_their_commit_is_spared(ours, theirs):
    with ours.call(), theirs.call():
        theirs.commit()
    assert undone(ours, theirs) == [["refs/heads/main"], []]


def test_an_edit_that_has_not_ended_is_spared(ours, theirs):
    with ours.call(), theirs.call("b.py", is_reported=False):
        theirs.write({"b.py": "theirs"})
    assert undone(ours, theirs) == [["b.py"], []]


def test_their_change_to_the_same_lines_stops_it(ours, theirs):
    with ours.call():
        ours.edit("line 1", "ours")
        with theirs.call("a.txt"):
            theirs.edit("ours", "theirs")
    assert "same lines" in undo.plan(ours.home, ours.spans, theirs.spans).conflicts[0]


@pytest.mark.parametrize(("names", "disputed"), [((), ["b.py"]), (("b.py",), [])])
def test_within_a_longer_command_only_an_edit_is_sure_of_its_own(ours, theirs, names, disputed):
    with theirs.call(), ours.call(*names):
        ours.write({"b.py": "whose?"})
    assert undone(ours, theirs) == [[], disputed]
    assert not (ours.root / "b.py").exists()


def test_calls_that_came_earlier_or_ran_elsewhere_do_not_count(ours, theirs):
    with theirs.call("a.txt", is_reported=False):
        theirs.spans.append((f"{'0' * 16}-{'0' * 20}", None))
    with ours.call():
        ours.edit("line 1", "ours")
    assert undone(ours, theirs) == [[], []]
    assert ours.read("a.txt") == LINES
