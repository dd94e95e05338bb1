"""The relay between an MCP client and a server.

`relay` and what it imports do no I/O: messages go in, and actions come out in an `Outbox`.
`stdio`, `upstream` and `link` carry those actions out.
"""
