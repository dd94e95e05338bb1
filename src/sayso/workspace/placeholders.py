"""What a client's sandbox puts in a project while a command runs, to hold the place of a path that it protects."""

import stat

from sayso.workspace import disk
from sayso.workspace.records import Checkpoint, Node, is_folder
from sayso.workspace.store import object_id

_EMPTY = Node(stat.S_IFREG | 0o444, object_id(b""))
_FOLDERS = frozenset([".agents", ".aws", ".cc-writes", ".claude", ".codex", ".cursor", ".gemini", ".husky"])
_FILES = _FOLDERS | frozenset(
    """
    .bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode .zprofile .zshrc
    """.split()  # noqa: SIM905
)


def is_file(path: str, node: Node | None) -> bool:
    if node != _EMPTY:
        return False
    above, name = disk.split(path)
    return name in _FILES or disk.split(above)[1] in _FOLDERS


def is_nothing(checkpoint: Checkpoint, path: str, node: Node | None) -> bool:
    """Whether nothing is there but placeholders."""
    if node and node.oid and is_folder(node) and disk.split(path)[1] in _FOLDERS:
        inside = checkpoint.listing(node.oid).items()
        return all(is_nothing(checkpoint, disk.join(path, name), each) for name, each in inside)
    return node is None or is_file(path, node)
