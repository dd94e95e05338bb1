"""The one feed of a node's relays, when no wake-up comes."""

import asyncio
import time

import pytest

from sayso.client.polling import Outage
from sayso.core import limits
from sayso.core.call import Server
from sayso.core.errors import Revoked
from sayso.core.records import Presence
from sayso.core.roles import Role
from sayso.gateway.gate import LocalGate
from sayso.gateway.news import Feed
from sayso.service.people import accounts
from sayso.service.requests import timers
from sayso.store import relays
from tests.service.conftest import ADMIN, AGENT
from tests.service.team import rules


class Follower:
    running, expects_news, has_left, has_streams = [], False, False, True

    def __init__(self, service, agent=AGENT):
        self.gate = LocalGate(service, agent, Server("sim", "fingerprint", "sim"), True)
        self.heard = []
        self.hear = self.heard.append

    def crash(self, error):
        pytest.fail(repr(error))


@pytest.fixture
def node(service):
    """Follows its arguments, and gives a function that lets one poll's time pass."""
    now, feed, ticks = [service.clock()], Feed(service), [time.monotonic()]
    service.clock = lambda: now[0]
    service.wakeups.wake = service.database.publish = lambda _: None

    async def settle(followers):
        def is_settled():
            places = feed._places
            has_failed = any(isinstance(heard, Outage) for each in followers for heard in each.heard)
            return has_failed or not any(place.looking for place in places.values())

        await (feed._renewing or asyncio.sleep(0))
        while not is_settled():
            await asyncio.sleep(0.002)

    with asyncio.Runner() as runner:

        def follow(*followers):
            async def start():
                for follower in followers:
                    feed.follow(follower)
                await settle(followers)

            async def tick():
                now[0] += limits.POLL
                ticks[0] += limits.POLL + 1
                feed.tick(ticks[0])
                await settle(followers)
                timers.sweep(service)

            runner.run(start())
            return lambda: runner.run(tick())

        yield follow


def test_idle_relays_stay_present_without_looking_and_hear_of_a_new_policy(service, node):
    followers = [Follower(service) for _ in range(3)]
    tick = node(*followers)
    before = [len(each.heard) for each in followers]
    for _ in range(2 * limits.LEASE // limits.POLL):
        tick()
    with service.read() as snapshot:
        assert {relays.get(snapshot, each.gate.id).presence for each in followers} == {Presence.HERE}
    assert [len(each.heard) for each in followers] == before
    rules(service, "then: deny")
    tick()
    assert all(each.heard[-1]["gate_revision"] > each.heard[0]["gate_revision"] for each in followers)


def test_a_key_that_expires_is_found_out(service, node):
    key = accounts.create_token(service, ADMIN, "brief", Role.AGENT, accounts.Details(), limits.POLL + 1)
    follower = Follower(service, service.authenticate(key["token"]))
    tick = node(follower)
    tick()
    assert not isinstance(follower.heard[-1], Outage)
    tick()
    assert isinstance(follower.heard[-1].error, Revoked)
