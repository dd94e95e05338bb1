"""The tools of Composio's tool router, with the names, types and bounds that it publishes."""

EXECUTE = "COMPOSIO_MULTI_EXECUTE_TOOL"
TEXT, FLAG = {"type": "string"}, {"type": "boolean"}


def _object(required, **properties):
    return {"type": "object", "properties": properties, "required": required}


def _tool(name, hint, required, **properties):
    schema = _object(required, **properties, session_id=TEXT)
    return {"name": name, "inputSchema": schema, "annotations": {hint: True}}


def _list(items, **bounds):
    return {"type": "array", "items": items, **bounds}


_CALL = _object(
    ["tool_slug", "arguments"],
    tool_slug={**TEXT, "minLength": 1},
    arguments={"type": "object", "additionalProperties": True},
)
BATCH = _tool(
    EXECUTE,
    "destructiveHint",
    ["tools", "sync_response_to_workbench"],
    tools=_list(_CALL, minItems=1, maxItems=50),
    thought=TEXT,
    sync_response_to_workbench=FLAG,
    current_step=TEXT,
    current_step_metric=TEXT,
)
TOOLS = [
    _tool("COMPOSIO_SEARCH_TOOLS", "readOnlyHint", ["queries"], queries=_list(_object([], use_case=TEXT))),
    _tool("COMPOSIO_GET_TOOL_SCHEMAS", "readOnlyHint", ["tool_slugs"], tool_slugs=_list(TEXT)),
    _tool(
        "COMPOSIO_MANAGE_CONNECTIONS",
        "openWorldHint",
        ["toolkits"],
        toolkits=_list(TEXT),
        reinitiate_all=FLAG,
    ),
    BATCH,
]


def batch(*calls):
    tools = [{"tool_slug": name, "arguments": arguments} for name, arguments in calls]
    return {"tools": tools, "sync_response_to_workbench": False}
