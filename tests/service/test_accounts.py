"""A budget's running total, against the plain sum of its shares."""

import random

from sayso.service.controls import allowances
from sayso.service.requests import voting
from tests.service.conftest import ADMIN, submit
from tests.service.team import WRITE, claim, rules


def test_the_total_is_the_sum_of_the_window_however_the_clock_and_the_policy_move(service):
    dice, now, taken, unsent, verdicts = random.Random(17), [float(int(service.clock()))], {}, [], set()
    service.clock = lambda: now[0]
    for n in range(150):
        if n % 50 == 0:
            window = dice.choice([60, 200])
            for request_id in unsent:  # A change of policy would rule on these again.
                voting.withdraw(service, ADMIN, request_id)
                del taken[request_id]
            unsent = []
            rules(service, f"then: allow, budget: {{sum: args.amount, limit: 100, per: {window}s}}")
        now[0] += dice.choice([0, 1, 7, 20, -5])
        spent = sum(amount for time, amount in taken.values() if time > now[0] - window)
        assert allowances.in_force(service, ADMIN)["budgets"][0]["spent"] == spent
        state = submit(service, f"w{n}", definition=WRITE, n=n, amount=(amount := dice.randint(1, 40)))
        assert state["status"] == ("approved" if spent + amount <= 100 else "pending")
        verdicts.add(state["status"])
        if state["status"] == "approved":
            taken[state["id"]] = now[0], amount
            if dice.random() < 0.7:
                assert claim(service, state["id"])
            else:
                unsent.append(state["id"])
        if unsent and dice.random() < 0.2:
            voting.withdraw(service, ADMIN, request_id := unsent.pop(0))
            del taken[request_id]
    assert verdicts == {"approved", "pending"}
