"""A person edits a coding agent's own call."""

from sayso.core import local
from sayso.service.requests import cards, edits, previews, voting
from tests.service.conftest import ADMIN, AGENT
from tests.service.hooks import call, hook


def test_the_old_files_preview_is_not_shown_for_another_path(service):
    state = hook(service, call("edit", ["/home/me/app/new"], file_path="new", content="x"), "first")
    previews.take(service, AGENT, "first", state["id"], state["looks"]["stamp"], [local.sight_of(None)])
    edited = {"file_path": "mine", "content": "x"}
    voting.try_edit(service, ADMIN, state["id"], edited, None)
    assert "make the call anew" in edits.review(service, ADMIN, state["id"], edited)["preview"]["reason"]

    voting.approve(service, ADMIN, state["id"], arguments=edited)
    shown = cards.show(service, ADMIN, state["id"])
    assert (shown["status"], shown["preview"]["status"]) == ("approved", "unavailable")
    again = hook(service, call("edit", ["/home/me/app/mine"], **edited), "second")
    assert (again["status"], again["looks"]["calls"][0]["arguments"]) == (
        "pending",
        {"path": "/home/me/app/mine"},
    )
