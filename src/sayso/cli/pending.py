import click

from sayso.cli import card, common
from sayso.client.person import PersonApi
from sayso.config.environment import Environment


@click.command()
@click.option("--agent", callback=common.name_of("an agent"), metavar="NAME", help="Only this agent's.")
@common.json_option
@click.pass_obj
def command(environment: Environment, agent: str | None, as_json: bool) -> None:
    """List the requests that wait for a decision, oldest first, and those that run or went wrong."""
    with common.as_viewer(environment) as api:
        common.warn_of_controls(api)
        if as_json:
            common.print_json([each for each in api.requests("pending") if agent in (None, each["agent"])])
            return
        rows = list(api.queue(agent=agent))
        for row in rows:
            click.echo(card.row_line(row))
        common.tell(
            "`sayso show ID` shows all of one; `sayso watch` decides them." if rows else "Nothing is pending."
        )
        _tell_of_the_decided(api, agent)


def _tell_of_the_decided(api: PersonApi, agent: str | None) -> None:
    """Not as results, since a script takes each of those for a request that it can decide."""
    alerts = [row for row in api.get("/alerts")["requests"] if agent in (None, row["agent"])]
    for title, rows in (
        ("Running. `sayso withdraw ID` gives up on one that hangs:", list(api.queue("running", agent=agent))),
        ("Approved or allowed, and not yet run:", list(api.queue("approved", agent=agent))),
        ("Went wrong. `sayso dismiss ID` says that you have seen it:", alerts),
    ):
        if rows:
            lines = (f"{card.row_line(row)}  {card.status_text(row['status'])}" for row in rows)
            common.tell("\n".join(["", title, *lines]))
