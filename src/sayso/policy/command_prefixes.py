"""The starts of commands that are fit for an allow rule, whatever arguments follow.

No shell, interpreter or wrapper is here, and nothing that deletes, pushes, installs a named package or takes a URL.
"""

import re

_SCRIPT = r"\w[\w:.-]*"
_CHECKERS = "pytest|mypy|pyright|black|ruff (check|format)|tsc|eslint|prettier|jest|vitest|rspec|rubocop"
_RUNNERS = r"(uv|poetry) run |python[\d.]* -m |npx |(pnpm|bundle) exec |(\./)?(\.?venv/|node_modules/\.)bin/"
_STARTS = (
    rf"({_RUNNERS})?({_CHECKERS})",
    rf"((npm|pnpm|yarn|bun) run|deno task) (?P<script>{_SCRIPT})",
    r"npm (test|ci|view|outdated)|(pnpm|yarn) (test|build|lint)|bun test",
    r"cargo (build|check|clippy|doc|fetch|fmt|test)|go (build|fmt|test|vet|mod (tidy|download))",
    r"(dotnet|swift) (build|test)|terraform (fmt|validate)|docker (compose )?(ps|logs|images)",
    r"git (add|commit|fetch|pull|merge|cherry-pick|revert|mv)",
    r"gh (pr|issue) (view|list|status|checks|diff|comment|create)|gh (run|workflow|release|repo) (view|list|watch)",
)
# Git runs the value of --upload-pack, and takes any start of that name which is not ambiguous.
BARRED = dict.fromkeys(("git fetch", "git pull"), ("--upl", "--upload-pack"))
"""What may not follow a prefix, and the option that this stands for."""


def prefix_of(command: str) -> str | None:
    """`command` is one of `shell.commands`."""
    if command.startswith("cd "):  # With `..` or `-`, repeating it would lead anywhere.
        return command if re.fullmatch(r"cd (/|\./)?\w[\w./@+-]*", command) and ".." not in command else None
    found = re.match(rf"({'|'.join(_STARTS)})(?= |$)", command, re.ASCII)
    if not found:
        return None
    from sayso.policy.shell.wrappers import INTERPRETERS, SHELLS, WRAPPERS

    # With no such script, `yarn run node` and `npm run env` run the program of that name.
    return None if found["script"] in {*INTERPRETERS, *SHELLS, *WRAPPERS} else found[0]
