"""Whether the hook may answer a call with an allow, or must leave it to the client's own rules."""

import glob
import os
from collections.abc import Collection
from itertools import chain, islice

from sayso.config.environment import Environment
from sayso.integrations.hooks.calls import ToolCall
from sayso.policy.client_checks import Reach

_MOST_PATHS = 10_000


def reach_of(client: str, call: ToolCall, environment: Environment) -> Reach:
    """Its warnings are those of the call's card."""
    return Reach(client, call.tool, call.arguments, call.context(environment))


def may_allow(reach: Reach, told: Collection[str] = ()) -> bool:
    """`told` has the warnings under which a person approved."""
    if not all(warning in told for warning in reach.warnings):
        return False
    # No card tells of a link that leads from a harmless name to a checked place.
    harmless = [path for path in dict.fromkeys(reach.paths) if not reach.check_at(path)]
    named = list(islice(chain(harmless, *map(glob.iglob, harmless)), _MOST_PATHS))
    files = (os.path.realpath(path) for path in named if not os.path.normpath(path).startswith("/dev/std"))
    return len(named) < _MOST_PATHS and not any(map(reach.check_at, files))
