"""Where a coding agent stands when its hook is called."""

IN_PROJECT = {
    "kind": "shell",
    "cwd": "/home/me/app",
    "workspace": "/home/me/app",
    "user_home": "/home/me",
    "sayso_home": "/home/me/.sayso",
    "paths": [],
}
