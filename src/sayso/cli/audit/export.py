from pathlib import Path

import click

from sayso.audit.notes import Checkpoint
from sayso.audit.pages import Page
from sayso.cli import common
from sayso.cli.audit import files
from sayso.client.person import request_path
from sayso.config.environment import Environment
from sayso.core.errors import Conflict, Unavailable


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.pass_obj
def export(environment: Environment, folder: Path) -> None:
    """Write the whole log, its content and a signed checkpoint into the new folder DIR."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise Conflict(f"{folder} is not empty. Give a new folder, so that no earlier export is lost.")
        try:
            note = _write(environment, folder)
        except BaseException:
            for name in (files.ENTRIES, files.CONTENTS, files.LEAVES):
                (folder / name).unlink(missing_ok=True)
            raise
    except OSError as error:
        raise Unavailable(f"Cannot write to {folder}: {error.strerror}.") from None
    click.echo(f"Exported {Checkpoint.claimed_by(note).size:,} entries to {folder}.")


def _write(environment: Environment, folder: Path) -> str:
    with (
        common.as_viewer(environment) as api,
        (folder / files.ENTRIES).open("wb") as entries,
        (folder / files.CONTENTS).open("wb") as contents,
        (folder / files.LEAVES).open("wb") as leaves,
    ):

        def write_page(page: Page) -> None:
            entries.write(page["entries"].encode())
            contents.write(page["contents"].encode())
            leaves.write(page["leaves"].encode())

        note = files.walk(api, "Exporting", write_page)
    (folder / files.CHECKPOINT).write_bytes(note.encode())
    return note


@click.command()
@click.argument("request_id", metavar="ID")
@click.pass_obj
def receipt(environment: Environment, request_id: str) -> None:
    """Print the offline proof of one request. Save it as a file, which `sayso audit verify` checks."""
    with common.as_viewer(environment) as api:
        common.print_json(api.get(f"{request_path(request_id)}/receipt"))
