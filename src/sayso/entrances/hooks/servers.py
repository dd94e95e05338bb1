"""Which MCP servers are Sayso's already, by how the client starts or reaches them. In doubt, none is."""

import os
import re
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from sayso.config import relay_exposure
from sayso.config.environment import Environment
from sayso.core import jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object

_ENTRANCES = (["run"], ["mcp"], ["composio"])


def is_gated(entry: object, environment: Environment) -> bool:
    """`entry` has `command` and `args`, or `url`, as in most clients' files."""
    if not isinstance(entry, dict):
        return False
    command, arguments, url = entry.get("command"), entry.get("args") or [], entry.get("url")
    if url:
        return not command and isinstance(url, str) and _is_gateway(url, environment)
    if not (isinstance(command, str) and isinstance(arguments, list) and _starts_sayso(command, arguments)):
        return False
    launch = [command, *takewhile(lambda word: [word] not in _ENTRANCES, arguments)]
    return relay_exposure.reason(launch, jsontext.object_at(entry, "env"), os.environ) is None


def _starts_sayso(command: str, arguments: list[object]) -> bool:
    folder, program = os.path.split(command.removesuffix(".exe"))
    if folder and not os.path.isabs(folder):  # Any repository can have a file of that name.
        return False
    if re.fullmatch(r"python[\d.]*", program):
        arguments = arguments[1:] if arguments[:1] in (["-P"], ["-I"]) else arguments
        return arguments[:2] == ["-m", "sayso"] and arguments[2:3] in _ENTRANCES
    if program == "uvx":
        return arguments[:1] == ["sayso"] and arguments[1:2] in _ENTRANCES
    return program == "sayso" and arguments[:1] in _ENTRANCES


def _is_gateway(url: str, environment: Environment) -> bool:
    address = environment.home.address()
    service = environment.url or (address and address.url)
    return bool(service and re.fullmatch(rf"{re.escape(service)}/mcp/\w[\w.@+-]*/?", url))


def settings_in(file: str, parse: Callable[[bytes], Any] = jsontext.parse_foreign) -> Object:
    try:
        with open(file, "rb") as opened:
            settings = parse(opened.read().removeprefix(b"\xef\xbb\xbf"))
    except (OSError, ValueError, InvalidInput):
        return {}
    return settings if isinstance(settings, dict) else {}


def upwards(folder: str) -> list[str]:
    parent = os.path.dirname(folder)
    return [folder] if parent == folder else [folder, *upwards(parent)]
