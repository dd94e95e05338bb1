"""Built-in verdicts on the tools of Composio's router, which apply with no policy file.

They are not rules, so the log never cites a rule that the policy lacks. Holds and denials apply on any server.
"""

from sayso.core.verdict import Action, Verdict

EXECUTE = "COMPOSIO_MULTI_EXECUTE_TOOL"
_READS = ("COMPOSIO_SEARCH_TOOLS", "COMPOSIO_GET_TOOL_SCHEMAS")
_WORKBENCH = ("COMPOSIO_REMOTE_WORKBENCH", "COMPOSIO_REMOTE_BASH_TOOL")


def verdict_on(server: str, tool: str) -> Verdict | None:
    if tool.upper() in _WORKBENCH:
        return Verdict(Action.DENY, f"Code in Composio's workbench can call any tool unseen. Use {EXECUTE}.")
    if tool.upper() == "COMPOSIO_MANAGE_CONNECTIONS":
        return Verdict(Action.ASK, "It can connect an account to Composio, or change a connection.")
    if tool in _READS and server.casefold().partition("-")[0] == "composio":
        return Verdict(Action.ALLOW, "It only looks up Composio's tools.", is_read=True)
    return None
