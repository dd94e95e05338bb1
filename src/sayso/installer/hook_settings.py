"""Sayso's hook in a client's settings."""

from sayso.config.environment import Environment
from sayso.installer import hooks, server_entries
from sayso.installer.client import Client


def installed(client: Client) -> list[list[str] | None]:
    """For each event that the hook needs, the words with which the client starts Sayso."""
    entries = hooks.entries(client.name, ["sayso"], has_offer(client))
    return [next(filter(None, map(hooks.command_of, _items(client, keys))), None) for keys, _ in entries]


def _items(client: Client, keys: tuple[str, ...]) -> list[object]:
    items = client.layout.hooks and client.draft(client.layout.hooks).at(*keys)
    return items if isinstance(items, list) else []


def has_offer(client: Client) -> bool:
    return any(
        hooks.has_offer(item)
        for keys, _ in hooks.entries(client.name, ["sayso"])
        for item in _items(client, keys)
    )


def hears_outcomes(client: Client) -> bool:
    return all(
        any(map(hooks.is_ours, _items(client, keys)))
        for keys, _ in hooks.after_entries(client.name, ["sayso"])
    )


def install(client: Client, environment: Environment, takes_offer: bool = False) -> None:
    """An offer that was taken before stays."""
    file = client.layout.hooks
    assert file is not None
    draft, command = client.draft(file), server_entries.program()
    if (
        variables := server_entries.service_variables(client, environment)
    ) and client.machine.platform != "win32":
        command = ["/usr/bin/env", *(f"{name}={value}" for name, value in variables.items()), *command]
    for key, value in hooks.TOP_LEVEL.get(client.name, {}).items():
        draft.value.setdefault(key, value)
    offer = takes_offer or has_offer(client)
    for keys, item in (
        *hooks.entries(client.name, command, offer),
        *hooks.after_entries(client.name, command, offer),
    ):
        items = draft.container(keys, [])
        ours = next((place for place, each in enumerate(items) if hooks.is_ours(each)), None)
        if ours is None:
            items.append(item)
        elif (hooks.command_of(items[ours]), hooks.has_offer(items[ours])) != (command, offer):
            items[ours] = item
