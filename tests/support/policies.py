"""Policies that several tests share, and verdicts straight from a policy's text."""

import json
import textwrap

from sayso.config import policy_file
from sayso.core import jsontext
from sayso.core.call import Call, Server
from sayso.policy.judge import judge
from sayso.policy.pins import Pin
from tests.support.peers import REFUND

TIERS = """
rules:
  - {name: small, tool: refund, when: args.amount <= 50, then: allow}
  - {name: large, tool: refund, when: args.amount > 1000, then: ask, approvers: {finance: 1, managers: 1}}
  - {name: huge, tool: refund, when: args.amount > 9000, then: deny, reason: Call the bank}
"""


def load(text):
    return policy_file.Loaded("policy.yaml", textwrap.dedent(text))


def verdict(text, arguments, definition=REFUND, server="shop", agent="coder", input=None, **facts):
    parsed = jsontext.parse(json.dumps(arguments).encode())
    call = Call(agent, Server(server, "", ""), definition["name"], definition, parsed, input, **facts)
    return judge(load(text).policy, call, Pin(True))
