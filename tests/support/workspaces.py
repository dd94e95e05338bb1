"""A project with real git, and a home for its checkpoints."""

import os
import stat
import subprocess
from contextlib import contextmanager

from sayso.workspace import checkpoints, undo

GIT_VARIABLES = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{
        f"GIT_{role}_{part}": "ada@example.com"
        for role in ("AUTHOR", "COMMITTER")
        for part in ("NAME", "EMAIL")
    },
}
LINES = "".join(f"line {number}\n" for number in range(30))


def tree(folder, skipping=(".git",)):
    """Each path under it, with its mode and its bytes or target."""
    found = {}
    for path in folder.iterdir():
        if path.name in skipping:
            continue
        mode = path.lstat().st_mode
        content = path.readlink() if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
        found[path.name] = (mode, content)
        if stat.S_ISDIR(mode):
            found |= {f"{path.name}/{name}": each for name, each in tree(path, skipping).items()}
    return found


class Workspace:
    def __init__(self, root, home):
        self.root, self.home = root, home
        self.spans = []
        root.mkdir(parents=True, exist_ok=True)

    @classmethod
    def with_git(cls, folder, *options):
        workspace = cls(folder / "project", folder / "home")
        workspace.git("init", "--quiet", "--template=", "--initial-branch=main", *options)
        workspace.write({"a.txt": LINES, "src/b.txt": "b\n", ".gitignore": ".env\n*.log\nignored/\n"})
        workspace.commit()
        return workspace

    def git(self, *arguments, check=True):
        done = subprocess.run(["git", *arguments], cwd=self.root, env=GIT_VARIABLES, capture_output=True)
        assert not (check and done.returncode), done.stderr
        return os.fsdecode(done.stdout).strip()

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Work")

    def refs(self):
        return self.git("for-each-ref", "refs/heads", "refs/tags"), self.git(
            "symbolic-ref", "HEAD", check=False
        )

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_text()

    def edit(self, old, new, name="a.txt"):
        self.write({name: self.read(name).replace(f"{old}\n", f"{new}\n")})

    def tree(self):
        return tree(self.root)

    def take(self, *names):
        return checkpoints.take(self.home, str(self.root), [str(self.root / name) for name in names] or None)

    @contextmanager
    def call(self, *names, is_reported=True):
        """What is done inside is one call's work, on those paths or else on the whole workspace."""
        before = self.take(*names)
        yield
        self.spans.append((before, checkpoints.again(self.home, before) if is_reported else None))

    def changes(self):
        return checkpoints.changes(self.home, *self.spans[-1])

    def changed(self):
        return self.short(self.changes().files)

    def short(self, files):
        return {path.removeprefix(f"{self.root}/"): how for path, how in files}

    def plan(self, spans=None):
        return undo.plan(self.home, spans or self.spans)

    def conflicts(self):
        return [each.removeprefix(f"{self.root}/") for each in self.plan().conflicts]

    def undo(self, spans=None):
        return undo.apply(self.home, spans or self.spans, self.plan(spans).state)
