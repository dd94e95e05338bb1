"""Everything that a program can be written against, a line each."""

import importlib
import inspect
import tempfile
from contextlib import closing
from pathlib import Path

import click

import sayso
from sayso.cli.commands import sayso as root
from sayso.config import policy_file, settings
from sayso.config.home import Home
from sayso.entrances.guard.decorator import Guarded
from sayso.relay.answers import RESUME_DEFINITION
from sayso.server.app import create_app
from sayso.service.context import Service
from sayso.web.http.exchange import ApiRoute

_ADAPTERS = {
    "langchain": ["SaysoMiddleware"],
    "openai_agents": ["guard_tool", "release_decided"],
    "pydantic_ai": ["SaysoToolset"],
}


def commands(group=root, path="sayso"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield f"{path} {name}", command
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")


def _python():
    named = {f"sayso.{name}": getattr(sayso, name) for name in sayso.__all__}
    for module, names in _ADAPTERS.items():
        module = f"sayso.integrations.{module}"
        named |= {f"{module}.{name}": getattr(importlib.import_module(module), name) for name in names}
    for name, value in named.items():
        yield name
        if isinstance(value, type) and issubclass(value, Exception):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-2])
        else:
            # guard() hands its options on.
            parameters = inspect.signature(Guarded if value is sayso.guard else value).parameters
            yield from (f"{name}({each})" for each in parameters)


def _command_line():
    for path, command in commands():
        yield path
        for each in command.params:
            if isinstance(each, click.Option) and not each.hidden:
                yield from (f"{path} {flag}" for flag in (*each.opts, *each.secondary_opts))
            yield from (f"{path} {each.opts[0]}={choice}" for choice in getattr(each.type, "choices", ()))


def _routes():
    with (
        tempfile.TemporaryDirectory() as home,
        closing(Service(Home(Path(home)), "http://127.0.0.1:1")) as service,
    ):
        routes = create_app(service).routes
    for route in routes:
        if not route.path.startswith(("/inbox", "/static")):
            for method in route.methods - {"HEAD"}:
                yield (name := f"{method} {route.path_format}")
                yield from (
                    f"{name} {field}"
                    for field in (route.model.model_fields if isinstance(route, ApiRoute) else ())
                )


def _files():
    for name, model in (("policy.yaml", policy_file.PolicyFile), ("config.yaml", settings.Settings)):
        schema = model.model_json_schema()
        for part in (schema, *schema["$defs"].values()):
            yield from (f"{name} {key}" for key in part.get("properties", ()))


def surface(installation):
    client = installation.approval_tools()
    tools = [RESUME_DEFINITION, *client.request("tools/list")["tools"]]
    client.close()
    of_tools = (
        f"tool {tool['name']} {side} {field}"
        for tool in tools
        for side in ("inputSchema", "outputSchema")
        for field in tool.get(side, {}).get("properties", ())
    )
    return {*_python(), *_command_line(), *_routes(), *_files(), *of_tools}
