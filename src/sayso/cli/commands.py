"""The subcommands. Each has a module, imported only when it is used."""

import importlib

import click

from sayso.config.environment import Environment
from sayso.core.version import VERSION

# In the order of `--help`.
_COMMANDS = (
    *("demo", "import", "doctor", "run", "db", "login", "composio", "mcp", "hook"),
    *(
        "open",
        "watch",
        "pending",
        "show",
        "approve",
        "reject",
        "withdraw",
        "settle",
        "dismiss",
        "changes",
        "undo",
    ),
    *("policy", "tools", "grants", "pause", "unpause"),
    *("check", "explain", "audit", "people", "token", "notify", "serve", "store", "status", "stop"),
)
# What people type who know other tools.
_MEANT = {
    **dict.fromkeys(("list", "ls", "queue"), "pending"),
    "deny": "reject",
    "allow": "approve",
    "review": "watch",
    "inbox": "open",
    "resume": "unpause",
    "log": "audit log",
    "history": "audit log",
    "verify": "audit verify",
    "start": "serve",
    "init": "import",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"sayso.cli.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:  # It suggests only the commands that are loaded.
            name = args[0]
            if meant := _MEANT.get(name.lower()):
                raise click.UsageError(f"No such command {name!r}. Did you mean {meant!r}?", ctx) from None
            raise click.NoSuchCommand(name.lower(), possibilities=_COMMANDS, ctx=ctx) from None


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
