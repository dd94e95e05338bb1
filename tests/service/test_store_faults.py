"""A fault at every write of the store, in pairs: it failed; it failed, but was committed."""

import shutil
from contextlib import suppress

import pytest

from sayso.core.errors import Conflict
from sayso.policy.grants import Widening
from sayso.service.controls import grants, policy_changes
from sayso.service.log import search
from sayso.service.log.search import Search
from sayso.service.requests import cards, voting
from tests.service.conftest import ADMIN
from tests.service.team import join
from tests.service.world import World

POLICY = "rules: [{name: two, tool: write, when: args.n > 9, then: ask, approvers: {finance: 2}}]"


def a_day(folder, fault):
    """Returns the number of writes."""
    world = World(folder)
    fay, flo = (join(world.service, name, "finance") for name in ("fay", "flo"))
    world.writes, world.fault = 0, fault

    def as_person(action, *arguments, **options):
        with suppress(Conflict):  # "You have already approved"
            world.persistently(lambda: action(world.service, *arguments, **options))
        world.settle()

    def hold(amount):
        world.call("write", {"n": amount})
        return cards.list_requests(world.service, ADMIN, None, -1, 9)[-1]["id"]

    as_person(policy_changes.apply, ADMIN, POLICY)
    world.call("read", {})
    edited = hold(500)
    as_person(voting.approve, fay, edited, arguments={"n": 50})
    world.wait(60)
    world.restart_relay()
    as_person(voting.approve, flo, edited)
    resumed = world.call("sayso_resume", {"id": edited})
    as_person(voting.reject, fay, hold(2))
    hold(99)
    as_person(voting.approve, fay, hold(3), grant=grants.Terms(600, 1, Widening(any_arguments=True)))
    hold(4), hold(5)
    world.wait(90_000)

    assert world.effects == [{"n": 50}, {"n": 3}, {"n": 4}], fault
    assert world.replies[resumed]["result"]["echo"]["arguments"] == {"n": 50}, fault
    statuses = [each["status"] for each in cards.list_requests(world.service, ADMIN, None, -1, 9)]
    assert statuses == ["succeeded", "rejected", "expired", "succeeded", "succeeded", "expired"], fault
    world.fault = None
    assert len(search.find(world.service, ADMIN, Search(status="passed"), 9)) == 1, fault
    assert world.close().sent == 3, fault
    return world.writes


@pytest.mark.slow
@pytest.mark.parametrize("is_committed", [False, True])
def test_no_fault_of_the_store_changes_what_runs(tmp_path, is_committed):
    (new := tmp_path / "new").mkdir()
    World(new).close()
    writes = a_day(shutil.copytree(new, tmp_path / "whole"), None)
    assert writes > 30
    for number in range(1, writes + 1):
        a_day(shutil.copytree(new, tmp_path / str(number)), (number, is_committed))
