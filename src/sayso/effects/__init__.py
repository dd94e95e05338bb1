"""What a call would change, worked out from the server's own read-only tools.

A plan says which reads to make, and how to turn their replies into a preview. It makes no call itself.
"""

from collections.abc import Mapping

from sayso.core.call import Call
from sayso.core.jsontext import Object
from sayso.effects import fields, files, patches, undo
from sayso.effects.plans import Baseline, NoPreview, Plan
from sayso.policy import statements
from sayso.policy.rules import Policy

__all__ = ["Baseline", "NoPreview", "Plan", "plan"]


def plan(policy: Policy, call: Call, listed: Mapping[str, Object | None]) -> Plan | None:
    """None where calls of this tool have no preview. Raises `NoPreview` where this one cannot have its own."""
    if call.server.is_files:
        return undo.plan(call)
    if (context := call.context) and isinstance(command := call.arguments.get("command"), str):
        if context["kind"] == "edit":
            return patches.plan(command, context["cwd"])
        if context["kind"] == "shell":
            from sayso.effects import commands  # The shell's grammar takes time to load.

            return commands.plan(command, context)
    terms = policy.terms_of(call)
    # The modules for SQL are imported late, since its parser is slow to import.
    if terms.sql and call.server.engine:
        from sayso.effects.database import guarded

        return guarded.plan(call, terms.database.rehearses and statements.changes_only_rows(terms.sql, call))
    if found := fields.plan(policy, call, listed):
        return found
    if terms.sql:
        from sayso.effects.database import rows

        return rows.plan(policy, call, terms.sql[0], listed)
    return files.plan(call, listed)
