from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import click

from sayso.cli import card, common
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.core.call import checked_name
from sayso.core.display import counted
from sayso.core.jsontext import Object
from sayso.core.roles import Role

Command = Callable[..., None]
_CONTACT = ("email", "slack_id")


def role_option(required: bool) -> Callable[[Command], Command]:
    return click.option(
        "--role",
        required=required,
        type=click.Choice([role.value for role in Role], case_sensitive=False),
        help="An agent asks, an approver decides, an auditor reads, and an admin also manages.",
    )


def detail_options(command: Command) -> Command:
    for option in (
        click.option("--works-for", metavar="PERSON", help="For an agent: the person for whom it works."),
        click.option("--slack", "slack_id", metavar="ID", help="The person's Slack member ID."),
        click.option("--email", metavar="ADDRESS", help="The person's e-mail address."),
        click.option(
            "--group", "groups", multiple=True, metavar="KEY", help="A group that the person is in."
        ),
    ):
        command = option(command)
    return command


def _path(name: str) -> str:
    return f"/people/{quote(checked_name(name, 'a person or an agent'))}"


def _line(who: Object) -> str:
    details = [
        who["groups"] and f"in {', '.join(who['groups'])}",
        who["works_for"] and f"works for {who['works_for']}",
        who["email"],
        who["slack_id"] and f"Slack {who['slack_id']}",
        who["passkeys"] and counted(len(who["passkeys"]), "passkey"),
        who["reset"] and f"reset by {who['reset']['by']}, not confirmed",
    ]
    return card.safe(f"{who['name']:<16}  {who['role']:<8}  {'; '.join(filter(None, details))}").rstrip()


def before_a_reset(api: PersonApi, name: str, is_needed: Callable[[Object], object] = lambda _: True) -> None:
    """Ask at a terminal, since a reset ends all that the person has. A script goes on."""
    if not common.has_terminal() or api.get("/me")["name"].casefold() == name.casefold():
        return
    for who in api.get("/people")["people"]:
        if who["name"].casefold() == name.casefold() and who["has_credentials"] and is_needed(who):
            question = f"This resets the credentials of {who['name']}: their tokens, passkeys and sessions end. Go on?"
            click.confirm(card.safe(question), abort=True, err=True)


def is_done(answer: Object, name: str) -> bool:
    """Says what else has come of a change."""
    if answer["held"]:
        common.tell(card.held_line(answer["held"]))
    elif answer["has_reset"]:
        common.tell(
            f"This has reset the credentials of {name}, and ended their earlier ones. They fill no seat in a quorum "
            f"for a day, or until another admin runs `sayso people confirm {name}`."
        )
    return not answer["held"]


@click.group(invoke_without_command=True)
@common.json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List and manage people, agents and their groups."""
    if context.invoked_subcommand:
        return
    with common.as_viewer(context.obj) as api:
        everyone = api.get("/people")["people"]
    if as_json:
        common.print_json(everyone)
    elif everyone:
        click.echo("\n".join(map(_line, everyone)))
    else:
        common.tell("There is nobody yet. `sayso people add NAME --role approver` adds someone.")


@command.command()
@click.argument("name")
@role_option(required=True)
@detail_options
@click.pass_obj
def add(environment: Environment, /, **fields: Any) -> None:
    """Add a person or an agent, with no token."""
    with common.as_manager(environment) as api:
        if is_done(answer := api.post("/people", **fields), fields["name"]):
            click.echo(_line(answer))


@command.command("set")
@click.argument("name")
@role_option(required=False)
@detail_options
@click.pass_obj
def change(environment: Environment, /, name: str, groups: tuple[str, ...], **fields: Any) -> None:
    """Change someone. The groups given replace their groups, and an empty value, as in --group '', clears."""
    if not groups and all(value is None for value in fields.values()):
        raise click.UsageError("Say what to change, such as --role or --group.")
    with common.as_manager(environment) as api:
        before_a_reset(
            api, name, lambda who: any(fields[key] not in (None, "", who[key]) for key in _CONTACT)
        )
        answer = api.post(_path(name), groups=list(filter(None, groups)) if groups else None, **fields)
        if is_done(answer, name):
            click.echo(_line(answer))


@command.command()
@click.argument("name")
@click.pass_obj
def remove(environment: Environment, name: str) -> None:
    """End someone's sign-ins, tokens, open votes and grants, and remove the agents that work for them."""
    with common.as_manager(environment) as api:
        if is_done(answer := api.post(f"{_path(name)}/remove"), name):
            click.echo(f"Removed {', '.join(answer['removed'])}.")


def _link(environment: Environment, name: str) -> None:
    with common.as_manager(environment) as api:
        before_a_reset(api, name)
        answer = api.post("/sign-in-links", person=name)
    if answer["url"]:
        click.echo(answer["url"])
    if is_done(answer, name) and not answer["url"]:
        click.echo(f"Ended the passkeys and sessions of {name}.")


@command.command()
@click.argument("name")
@click.pass_obj
def link(environment: Environment, name: str) -> None:
    """Print a link that signs NAME in once, within 24 hours. If they have had a credential, this is a reset."""
    _link(environment, name)


@command.command()
@click.argument("name")
@click.pass_obj
def reset(environment: Environment, name: str) -> None:
    """End NAME's tokens, passkeys and sessions, as after a loss, and print a link for them."""
    _link(environment, name)


@command.command()
@click.argument("name")
@click.pass_obj
def confirm(environment: Environment, name: str) -> None:
    """Confirm another admin's reset, once NAME has told you that they hold the new credential."""
    with common.as_manager(environment) as api:
        api.post(f"{_path(name)}/confirm-reset")
    click.echo(f"Confirmed. The votes of {name} count in full again.")


@command.command("sign-out")
@click.argument("name")
@click.pass_obj
def sign_out(environment: Environment, name: str) -> None:
    """End all of NAME's browser sessions and unused links."""
    with common.as_manager(environment) as api:
        api.post(f"{_path(name)}/sign-out")
    click.echo(f"Signed {name} out.")
