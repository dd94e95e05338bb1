import click

from sayso.cli import card, common, editing
from sayso.config.environment import Environment
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object


def _arguments(_context: click.Context, _option: click.Parameter, text: str | None) -> Object | None:
    try:
        return None if text is None else editing.parse_arguments(text)
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.argument("request_id", metavar="ID")
@click.option(
    "--arguments",
    callback=_arguments,
    metavar="JSON",
    help="Run the call with these arguments, all of them, in place of the agent's.",
)
@click.option("--comment", help="A note for the agent and the log.")
@click.option("--digest", help="Approve only if the request still has this digest, from `show --json`.")
@click.pass_obj
def command(
    environment: Environment,
    request_id: str,
    arguments: Object | None,
    comment: str | None,
    digest: str | None,
) -> None:
    """Approve a request, as it is or edited."""
    with common.as_decider(environment) as api:
        request = api.decide(request_id, "approve", arguments=arguments, comment=comment, digest=digest)
    click.echo(card.after_decision(request))
