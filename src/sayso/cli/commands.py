"""The subcommands. Each has a module, imported only when it is used."""

import importlib

import click

from sayso.config.environment import Environment
from sayso.core.version import VERSION

# In the order of `--help`.
_COMMANDS = (
    *("demo", "import", "doctor", "run", "db", "login", "composio", "mcp", "hook"),
    *("open", "watch", "pending", "show", "approve", "reject", "withdraw", "settle", "changes", "undo"),
    *("policy", "tools", "grants", "pause", "unpause"),
    *("check", "explain", "audit", "people", "token", "notify", "serve", "store", "status", "stop"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"sayso.cli.{cmd_name}").command
        return command


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(VERSION, prog_name="sayso")
@click.pass_context
def sayso(context: click.Context) -> None:
    """No AI agent writes without a person's say-so.

    `sayso import` puts Sayso in front of your MCP servers. Reads pass, and writes wait for you.
    """
    context.obj = Environment.take()
