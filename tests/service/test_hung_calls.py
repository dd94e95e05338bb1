"""An approved call that the server never answers, and the calls behind it."""

import json

import pytest

from sayso.core import limits
from sayso.service.controls import policy_changes
from sayso.service.requests import cards, voting
from tests.service.conftest import ADMIN
from tests.service.world import World
from tests.support.peers import MODERN_META

PREVIEWED = "rules: [{name: looked-at, tool: write, then: ask, preview: {tool: read}}]"


class SlowWorld(World):
    """Its server answers a write only when told to."""

    def __init__(self, folder):
        self.sent, self.cancelled = {}, []
        super().__init__(folder)

    def _serve(self, message):
        if message["method"] == "notifications/cancelled":
            self.cancelled.append(message["params"]["requestId"])
        elif message["params"].get("name") == "write":
            self.effects.append(number := message["params"]["arguments"]["n"])
            self.sent[number] = message["id"]
        elif message["params"].get("name") == "read":
            self.server_says(id=message["id"], result={"content": [{"type": "text", "text": '{"a": 1}'}]})
        else:
            super()._serve(message)

    def server_says(self, **message):
        self.relay.from_server(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n", self.now)

    def finish(self, number, **result):
        self.server_says(id=self.sent[number], result=result or {"content": []})
        self.settle()

    def newest(self):
        return cards.list_requests(self.service, ADMIN, None, -1, 99)[-1]

    def card(self, request_id):
        return cards.show(self.service, ADMIN, request_id)

    def approve(self, request_id):
        voting.approve(self.service, ADMIN, request_id)
        self.settle()
        return request_id

    def approved(self, number, **meta):
        params = {"name": "write", "arguments": {"n": number}, "_meta": {**MODERN_META, **meta}}
        self._say(id=f"call-{number}", method="tools/call", params=params)
        return self.approve(self.newest()["id"])

    def keep_waiting(self, seconds, request_id):
        for _ in range(seconds // 20):
            self.call("sayso_resume", {"id": request_id})
            self.wait(20)


@pytest.fixture
def world(tmp_path):
    world = SlowWorld(tmp_path)
    yield world
    world.close()


def test_the_next_calls_go_ahead_in_their_order_and_the_late_result_is_recorded(world):
    hung, second, third = (world.approved(number) for number in (1, 2, 3))
    world.keep_waiting(limits.TURN_SILENCE - 20, second)
    assert world.effects == [1]
    world.call("sayso_resume", {"id": third})
    world.keep_waiting(20, second)
    assert world.effects == [1, 2]
    assert world.card(hung)["status"] == "running"

    world.finish(1)
    assert world.card(hung)["status"] == "succeeded"
    assert world.effects == [1, 2]
    world.finish(2)
    assert (world.effects, world.cancelled) == ([1, 2, 3], [])


def test_a_late_task_does_not_take_the_turn_of_the_call_that_overtook_it(world):
    world.approved(1)
    world.keep_waiting(limits.TURN_SILENCE, world.approved(2))
    world.approved(3)
    world.finish(1, resultType="task", taskId="t", status="working")
    assert world.effects == [1, 2]


def test_progress_keeps_the_turn_but_not_for_ever(world, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_TURN", 2 * limits.TURN_SILENCE)
    world.approved(1, progressToken="p")
    second = world.approved(2)
    for step in range(4):
        assert world.effects == [1]
        world.server_says(
            method="notifications/progress", params={"progressToken": world.sent[1], "progress": step}
        )
        world.keep_waiting(limits.TURN_SILENCE // 2, second)
    assert world.effects == [1, 2]


def test_nothing_runs_on_a_preview_that_the_hung_call_could_yet_falsify(world):
    policy_changes.apply(world.service, ADMIN, PREVIEWED)
    hung, previewed = world.approved(1), world.approved(2)
    assert world.card(previewed)["preview"]["status"] == "measured"
    world.keep_waiting(limits.TURN_SILENCE, previewed)
    assert (world.effects, world.card(previewed)["status"]) == ([1], "stale")

    again = world.newest()["id"]
    world.call("sayso_resume", {"id": again})
    assert f"Request {hung} is still running" in world.card(again)["preview"]["reason"]
    world.approve(again)
    assert world.effects == [1, 2]

    voting.withdraw(world.service, ADMIN, hung)
    world.finish(2)
    assert world.cancelled == [world.sent[1]]
    assert world.card(world.approved(3))["preview"]["status"] == "measured"
    assert world.effects == [1, 2, 3]
