"""A client gives a server's variables to the relay. They are the server's alone, and must not steer Sayso.

`sayso import` puts `PREFIX` before the name of each one that could, and the relay takes it off for the server.
"""

import re
import site
from collections.abc import Mapping

PREFIX = "SAYSO_SERVER_"

_MOVES_HOME = r"HOME|XDG_DATA_HOME|USERPROFILE|LOCALAPPDATA|WIN_PD_OVERRIDE_\w+"
_LOADS_PYTHON = r"PYTHON(PATH|HOME|USERBASE|PLATLIBDIR|PYCACHEPREFIX)"
_LOADS_CODE = (
    r"LD_(PRELOAD|AUDIT|LIBRARY_PATH)|DYLD_\w+|GCONV_PATH|OPENSSL_(CONF|MODULES|ENGINES)|BROWSER"
    r"|PYTHONEXECUTABLE|__PYVENV_LAUNCHER__"
)
_STEERS_A_LAUNCHER = r"(UV|PIPX?)_\w+|VIRTUAL_ENV"
_FOR_A_REMOTE_SERVER = r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|SSLKEYLOGFILE|BROWSER"
_READ_BY_SAYSO = (
    rf"{_MOVES_HOME}|{_LOADS_CODE}|{_FOR_A_REMOTE_SERVER}|(PYTHON|LD_|XDG_|LC_|OPENSSL_)\w+|PATH(EXT)?"
    r"|HOME(DRIVE|PATH)|APPDATA|SYSTEMROOT|USER|LOGNAME|LANG|TZ|TMPDIR|TE?MP|BASH_ENV|GLIBC_TUNABLES|LOCPATH"
    r"|HOSTALIASES|LOCALDOMAIN|RES_OPTIONS|(WAYLAND_)?DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS"
)


def is_read_by_sayso(name: str) -> bool:
    """By the relay, by the service that it starts, or by Python or the system on their behalf."""
    return _is(_READ_BY_SAYSO, name)


def is_for_a_remote_server(name: str) -> bool:
    return _is(_FOR_A_REMOTE_SERVER, name)


def unprefixed(variables: Mapping[str, str]) -> dict[str, str]:
    plain = {name: value for name, value in variables.items() if not name.startswith(PREFIX)}
    moved = {name.removeprefix(PREFIX): value for name, value in variables.items() if name not in plain}
    return plain | {name: value for name, value in moved.items() if name}


def hazard(launch: list[str], given: Mapping[str, object], usual: Mapping[str, str]) -> str | None:
    """Why an entry's relay may not be the person's Sayso.

    `launch` is the entry's command before `run`, `given` its variables, and `usual` those of the client.
    """
    is_isolated = "-I" in launch
    if "-m" in launch and not (is_isolated or "-P" in launch):
        return "`python -m` without -P would load a project's modules into the relay"
    pinned = str(given.get("SAYSO_HOME") or "~")
    is_found_by_path = not re.search(r"[/\\]", launch[0])
    has_launcher = len(launch) > 1 and "-m" not in launch
    for name, value in given.items():
        same = (None, usual.get(name), f"${name}", f"${{{name}}}", f"${{env:{name}}}")
        if value in same or (name, value) == ("HOME", "${userHome}"):
            continue
        if _is(_MOVES_HOME, name) and pinned.startswith("~") and not given.get("SAYSO_URL"):
            return f"its {name} can lead the relay to a second Sayso, without your policy"
        if value and (
            _is(_LOADS_CODE, name)
            or (_is(_LOADS_PYTHON, name) and not is_isolated)
            or (_is("HOME|APPDATA", name) and site.ENABLE_USER_SITE and not is_isolated)
            or (_is("PATH", name) and is_found_by_path)
            or (_is(_STEERS_A_LAUNCHER, name) and has_launcher)
        ):
            return f"its {name} can make Sayso run other code"
    return None


def _is(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, name, re.IGNORECASE))
