from importlib import resources

import click


@click.command()
@click.argument("check", type=click.Choice(["write-gate"], case_sensitive=False))
def command(check: str) -> None:
    """Print a check's method, what to fix, and where it can be wrong."""
    click.echo((resources.files("sayso.check") / f"{check}.md").read_text(encoding="utf-8"), nl=False)
