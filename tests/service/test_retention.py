"""Previews go with age, also those that the first release stored whole."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from sayso.audit import receipts
from sayso.service.context import Service
from sayso.service.controls import policy_changes
from sayso.service.log import checkpoints, erasure, export
from sayso.service.requests import cards, voting
from tests.service.conftest import ADMIN
from tests.service.previews import POLICY, claim, hold
from tests.support.released import as_released

STORED_AT = 1.8e9


@pytest.fixture
def upgraded(tmp_path, database_url):
    """With a rejected UPDATE, two that are approved, and a pending DELETE."""
    home = as_released(
        Path(__file__).parent.parent / "released" / "0.1.0" / "previews.db", tmp_path, database_url
    )
    (tmp_path / "policy.yaml").write_text(POLICY)
    with closing(Service(home, "http://127.0.0.1:1", lambda: STORED_AT + 10)) as service:
        policy_changes.start(service)
        yield service, [each["id"] for each in cards.list_requests(service, ADMIN, None, -1, 9)]
        export.verify(service)


def holds_rows(service, request_id):
    receipt = export.receipt(service, ADMIN, request_id)
    receipts.verify(json.loads(json.dumps(receipt)), checkpoints.key(service))
    return "ssn-" in json.dumps(receipt)


def test_an_approval_from_before_the_upgrade_keeps_its_second_look(upgraded):
    service, (_, unmoved, moved, _) = upgraded
    change = "UPDATE customers SET ssn = 'other' WHERE id = 2"
    assert [claim(service, each, change) for each in (unmoved, moved)] == ["running", "stale"]


def test_retention_removes_the_previews_of_ended_requests(upgraded):
    service, (rejected, _, _, pending) = upgraded
    voting.reject(service, ADMIN, recent := hold(service, "DELETE FROM customers WHERE id = 1"))
    assert "target" not in cards.show(service, ADMIN, rejected)["preview"]
    erasure.expire(service, 11)
    assert holds_rows(service, rejected)
    erasure.expire(service, 5)
    assert [holds_rows(service, each) for each in (rejected, pending, recent)] == [False, True, True]
    assert cards.show(service, ADMIN, rejected)["preview"]["reason"] == "It is no longer kept."

    voting.reject(service, ADMIN, pending)
    erasure.expire(service, 5)
    assert not holds_rows(service, pending)
