import os

from sayso.config import agent_shell

# The tests act as a person, also when a coding agent runs them.
for name in agent_shell.MARKERS:
    os.environ.pop(name, None)
