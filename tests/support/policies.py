"""Policies that several tests share, and verdicts straight from a policy's text."""

TIERS = """
rules:
  - {name: small, tool: refund, when: args.amount <= 50, then: allow}
  - {name: large, tool: refund, when: args.amount > 1000, then: ask, approvers: {finance: 1, managers: 1}}
  - {name: huge, tool: refund, when: args.amount > 9000, then: deny, reason: Call the bank}
"""
