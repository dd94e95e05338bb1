"""Sayso's hook in a client's settings."""

from sayso.config.environment import Environment
from sayso.installer import hooks, server_entries
from sayso.installer.client import Client


def installed(client: Client) -> list[list[str] | None]:
    """For each event that the hook needs, the words with which the client starts Sayso."""
    file = client.layout.hooks
    found = []
    for keys, _ in hooks.entries(client.name, ["sayso"]):
        items = file and client.draft(file).at(*keys)
        found.append(
            next(filter(None, map(hooks.command_of, items if isinstance(items, list) else ())), None)
        )
    return found


def install(client: Client, environment: Environment) -> None:
    file = client.layout.hooks
    assert file is not None
    draft, command = client.draft(file), server_entries.program()
    if (
        variables := server_entries.service_variables(client, environment)
    ) and client.machine.platform != "win32":
        command = ["/usr/bin/env", *(f"{name}={value}" for name, value in variables.items()), *command]
    for key, value in hooks.TOP_LEVEL.get(client.name, {}).items():
        draft.value.setdefault(key, value)
    for keys, item in hooks.entries(client.name, command):
        items = draft.container(keys, [])
        ours = next((place for place, each in enumerate(items) if hooks.is_ours(each)), None)
        if ours is None:
            items.append(item)
        elif hooks.command_of(items[ours]) != command:
            items[ours] = item
