import click

from sayso.cli import common
from sayso.cli.audit import export, search, verify
from sayso.client.person import request_path
from sayso.config.environment import Environment


@click.group(commands=[search.log, export.export, export.receipt, verify.verify])
def command() -> None:
    """Search, export and verify the signed log of everything that happened."""


@command.command()
@click.option("--rotate", is_flag=True, help="Make a new key first. The old one signs the handover.")
@click.pass_obj
def key(environment: Environment, rotate: bool) -> None:
    """Print the public key that verifies the log."""
    with (common.as_manager if rotate else common.as_viewer)(environment) as api:
        click.echo((api.post("/log/rotate-key") if rotate else api.get("/log/checkpoint"))["key"])


@command.command()
@click.pass_obj
def passkeys(environment: Environment) -> None:
    """Print each person's passkeys, for `verify --passkeys`. Have each person confirm theirs, and keep the list."""
    with common.as_viewer(environment) as api:
        for each in api.get("/passkeys")["passkeys"]:
            removed = f", removed {each['removed_at']}" if each["removed_at"] else ""
            click.echo(f"{each['person']} {each['id']}  # added {each['created_at']}{removed}")


@command.command()
@click.pass_obj
def checkpoint(environment: Environment) -> None:
    """Print a signed checkpoint of the log as it stands. Keep it elsewhere, for `verify --since`."""
    with common.as_viewer(environment) as api:
        click.echo(api.get("/log/checkpoint")["checkpoint"].encode(), nl=False)


@command.command()
@click.argument("request_id", metavar="[ID]", required=False)
@click.option(
    "--entry", type=click.IntRange(0), metavar="INDEX", help="An entry of no request, such as a read."
)
@click.pass_obj
def erase(environment: Environment, request_id: str | None, entry: int | None) -> None:
    """Remove a request's arguments, previews, comments and result for good. The log shows that it was done."""
    if (request_id is None) == (entry is None):
        raise click.UsageError("Give a request's ID, or --entry.")
    with common.as_decider(environment) as api:
        if request_id:
            count = api.post(f"{request_path(request_id)}/erase")["erased"]
        else:
            count = api.post("/log/erase", entry=entry)["erased"]
    click.echo(f"Erased {count} pieces of content." if count else "There was nothing left to erase.")
