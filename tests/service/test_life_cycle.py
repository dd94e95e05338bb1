"""The promises over any order of events, against a model that knows only what people did and what the server got."""

import os
import shutil
import tempfile
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from sayso.core.errors import Conflict, Forbidden, InvalidInput
from sayso.policy.grants import Widening
from sayso.service.controls import grants, pause, policy_changes
from sayso.service.requests import cards, voting
from tests.service.conftest import ADMIN, AGENT
from tests.service.team import join
from tests.service.world import World
from tests.support.peers import tool

SMALL, LARGE = 1, 1000
POLICIES = {
    "none": ("", {SMALL: 1, LARGE: 1}),
    "tiers": (
        "rules: [{name: s, tool: write, when: args.n < 9, then: allow},"
        " {name: l, tool: write, when: args.n > 9, then: ask, approvers: {finance: 2}}]",
        {SMALL: 0, LARGE: 2},
    ),
    "strict": ("rules: [{name: d, tool: write, when: args.n > 9, then: deny}]", {SMALL: 1, LARGE: None}),
}
"""Each with the votes that an amount needs. None is a denial."""

amounts, picks, people = st.sampled_from([SMALL, LARGE]), st.integers(0, 3), st.sampled_from(["fay", "flo"])


def pick(items, index):
    return items[-1 - index % len(items)]


class LifeCycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.world = World(self.folder, self.check_effect)
        self.people = {name: join(self.service, name, "finance") for name in ("fay", "flo")}
        self.calls, self.known = [], set()
        self.asked, self.votes = Counter(), defaultdict(set)
        self.grant_uses, self.grant_ends, self.is_paused, self.needs = 0, 0, False, POLICIES["none"][1]

    @property
    def service(self):
        return self.world.service

    def requests(self, *statuses):
        found = cards.list_requests(self.service, ADMIN, None, -1, 1000)
        return [each for each in found if not statuses or each["status"] in statuses]

    def check_effect(self, arguments):
        """Promises 1 to 4: whatever reaches the server was allowed as it is, and uses that up."""
        needs = self.needs[arguments["n"]]
        assert not self.is_paused and needs is not None
        self.asked[arguments["tag"]] -= 1
        assert self.asked[arguments["tag"]] >= 0
        (running,) = [each for each in self.requests("running") if each["arguments"] == arguments][-1:]
        if len(self.votes.pop((running["id"], arguments["n"]), ())) < needs:
            assert needs == 1 and self.grant_uses > 0 and self.world.now < self.grant_ends
            self.grant_uses -= 1

    def act(self, action):
        """Whether it was not refused."""
        with suppress(Conflict, Forbidden, InvalidInput):
            action()
            return True
        return False

    @initialize(name=st.sampled_from(list(POLICIES)), amount=amounts)
    def begin(self, name, amount):
        self.change_the_policy(name)
        self.make_a_call(amount)

    @rule(amount=amounts)
    def make_a_call(self, amount):
        self.calls.append({"tag": len(self.calls), "n": amount})
        self.repeat(0)

    @rule(index=picks)
    def repeat(self, index):
        arguments = pick(self.calls, index)
        self.asked[arguments["tag"]] += 1
        self.world.call("write", arguments)

    @rule(index=picks)
    def resume(self, index):
        self.world.call("sayso_resume", {"id": pick(self.requests(), index)["id"]})

    @precondition(lambda self: self.world.open_calls)
    @rule(index=picks)
    def cancel(self, index):
        self.world.cancel(pick(sorted(self.world.open_calls), index))

    @rule(index=picks, person=people, amount=st.none() | amounts, uses=st.sampled_from([0, 0, 0, 2]))
    def approve(self, index, person, amount, uses):
        request = pick(self.requests("pending") or self.requests(), index)
        edited = amount and {**request["arguments"], "n": amount}
        grant = grants.Terms(600, uses, Widening(any_arguments=True)) if uses else None
        if self.act(
            lambda: voting.approve(
                self.service,
                self.people[person],
                request["id"],
                digest=request["digest"],
                arguments=edited,
                grant=grant,
            )
        ):
            if amount not in (None, request["arguments"]["n"]):
                self.votes.pop((request["id"], request["arguments"]["n"]), None)
            self.votes[request["id"], amount or request["arguments"]["n"]].add(person)
            if uses:
                self.grant_uses, self.grant_ends = self.grant_uses + uses, self.world.now + 600
        self.world.settle()

    @rule(index=picks)
    def all_approve(self, index):
        request_count = len(self.requests("pending"))
        for person in self.people:
            if len(self.requests("pending")) == request_count:
                self.approve(index, person, None, 0)

    @rule(index=picks, decide=st.sampled_from([voting.reject, voting.withdraw]))
    def refuse(self, index, decide):
        request = pick(self.requests(), index)
        if self.act(lambda: decide(self.service, self.people["fay"], request["id"])):
            self.votes.pop((request["id"], request["arguments"]["n"]), None)
        self.world.settle()

    @rule(index=picks)
    def the_agent_cannot_approve(self, index):
        """Promise 6."""
        with pytest.raises(Forbidden):
            voting.approve(self.service, AGENT, pick(self.requests(), index)["id"])

    @rule(name=st.sampled_from(list(POLICIES)))
    def change_the_policy(self, name):
        text, self.needs = POLICIES[name]
        policy_changes.apply(self.service, ADMIN, text)
        self.world.settle()

    @rule(is_paused=st.sampled_from([True, False, False]))
    def pause(self, is_paused):
        self.is_paused = is_paused
        pause.set_paused(self.service, ADMIN, is_paused)
        self.world.settle()

    @rule(seconds=st.sampled_from([1, 60, 700, 4000, 90_000]))
    def wait(self, seconds):
        self.world.wait(seconds)

    @rule(hint=st.sampled_from([None, True]))
    def the_server_changes_its_hint(self, hint):
        """Promise 2."""
        self.world.tools = [tool("read", True), tool("write", hint)]
        self.world.send("tools/list")

    @rule(is_answering=st.booleans())
    def the_server_hangs_or_recovers(self, is_answering):
        self.world.is_server_answering = is_answering

    @rule(kill=st.sampled_from([World.restart_relay, World.restart_service]))
    def kill(self, kill):
        """Promise 5."""
        before = [(each["id"], each["votes"]) for each in self.requests("pending")]
        kill(self.world)
        self.world.settle()
        assert [(each["id"], each["votes"]) for each in self.requests("pending")] == before

    @rule(text=st.text(max_size=5))
    def read(self, text):
        """Promise 9."""
        reply = self.world.replies[self.world.call("read", {"q": text})]
        assert reply["result"]["echo"]["arguments"] == {"q": text}

    @invariant()
    def no_request_is_lost_and_each_is_shown_whole(self):
        """Promises 5 and 7."""
        requests = self.requests()
        ids = {each["id"] for each in requests}
        assert self.known <= ids
        assert all(each["arguments"].keys() == {"tag", "n"} for each in requests)
        self.known = ids

    def teardown(self):
        """Promise 8."""
        try:
            assert self.world.close().sent == len(self.world.effects)
        finally:
            shutil.rmtree(self.folder)


TestLifeCycle = LifeCycle.TestCase
TestLifeCycle.settings = settings(
    max_examples=int(os.environ.get("LIFE_CYCLE_EXAMPLES", 20)),
    stateful_step_count=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
