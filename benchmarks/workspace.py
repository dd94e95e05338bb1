"""A checkpoint of a repository of 20,000 files, beside `git status`, and what checkpoints take on the disk."""

import os
import random
import subprocess
import time
from functools import partial

from harness import duration, medians, scratch_folder, timed

from sayso.workspace import checkpoints

FILES = 20_000
CHANGED = 5
ROUNDS = 40


def git(root, *arguments):
    variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    settings = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "gc.auto=0"]
    subprocess.run(["git", *settings, *arguments], cwd=root, env=variables, check=True, capture_output=True)


def text():
    return "".join(f"value_{line} = {random.getrandbits(32)}\n" for line in range(100))


def make_project(root):
    """Twenty files a folder, and what a project usually ignores."""
    files = [root / f"package{n // 500}" / f"module{n // 20}" / f"file{n}.py" for n in range(FILES)]
    ignored = [root / ".env", *(root / "node_modules" / f"library{n}" / "index.js" for n in range(500))]
    for path in files + ignored:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text())
    (root / ".gitignore").write_text(".env\nnode_modules/\n")
    time.sleep(1.1)  # Git reads a file again each time if it is as new as the index.
    for command in (
        ["init"],
        ["add", "--all"],
        ["commit", "--message", "First"],
        ["repack", "-ad", "--window=0"],
    ):
        git(root, *command)
    return files


def disk_use(folder):
    """Without the files that the project shares."""
    found = [path.lstat() for path in folder.rglob("*")]
    return sum(each.st_blocks * 512 for each in found if each.st_nlink == 1 or each.st_mode >> 12 == 4)


def measure(stack, report):
    root, home = scratch_folder(stack), scratch_folder(stack)
    files = make_project(root)
    take = partial(timed, checkpoints.take, home, str(root))
    status = partial(timed, git, root, "status", "--porcelain")

    def after_changes(measure):
        for path in random.sample(files, CHANGED):
            path.write_text(text())
        return measure()

    first, sizes = take(), [disk_use(home)]
    same = medians({"take": take, "status": status}, ROUNDS)
    sizes.append(disk_use(home))
    changed = medians(
        {"take": partial(after_changes, take), "status": partial(after_changes, status)}, ROUNDS
    )
    sizes.append(disk_use(home))

    report.compare("A checkpoint of 20,000 unchanged files, to git status", same["take"], same["status"], 3)
    report.compare("The same with a few files changed, to git status", changed["take"], changed["status"], 3)
    written = 2 * CHANGED * len(text())  # Each checkpoint also finds the changes made for `git status`.
    idle, busy = (sizes[1] - sizes[0]) / ROUNDS, (sizes[2] - sizes[1]) / ROUNDS
    report.table(
        ["Checkpoint", "Time", "Disk"],
        [
            [
                f"The first, of {FILES * len(text()) / 1e6:.0f} MB",
                duration(first),
                f"{sizes[0] / 1e6:.1f} MB",
            ],
            ["Nothing changed", duration(same["take"]), f"{idle / 1e3:.1f} kB"],
            [f"{written / 1e3:.0f} kB of files changed", duration(changed["take"]), f"{busy / 1e3:.0f} kB"],
        ],
    )
    report.target("Disk for a checkpoint of a few changed files, to the first", 100 * busy / sizes[0], 1, "%")
