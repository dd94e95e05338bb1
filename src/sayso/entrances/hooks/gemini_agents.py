"""What one of Gemini CLI's subagents does by itself. The tools that a local one calls meet the hook."""

from pathlib import Path

from sayso.config.client_layouts import Machine, gemini
from sayso.entrances.hooks import definitions
from sayso.entrances.hooks.definitions import Definition, loosely

# Not `browser_agent`, which starts a browser's MCP server.
_BUILT_IN = {"codebaseinvestigator", "clihelp", "generalist"}


def runs(name: str, workspace: str) -> list[str]:
    layout = gemini(Machine.here(workspace))
    extensions = sorted(layout.folder.glob("extensions/*"))
    folders = [Path(workspace, layout.project_folder), layout.folder, *extensions]
    files = dict.fromkeys(file for folder in folders for file in definitions.markdown_in(folder / "agents"))
    # One file can list several remote agents, so one that is not understood counts if it holds the name.
    found = [
        agent
        for agent in map(Definition, files)
        if loosely(agent.value("name")) == loosely(name)
        or (not agent.is_understood and loosely(name) in loosely(agent.text))
    ]
    if not found and loosely(name) not in _BUILT_IN:
        return [f"Sayso finds no file for the subagent {name}, so it may run anything, or be remote"]
    return [text for agent in found for text in _runs(agent)]


def _runs(agent: Definition) -> list[str]:
    found = agent.starts("mcp_servers")
    if agent.value("kind") not in (None, "local") or any(
        map(agent.has, ("agent_card_url", "agent_card_json"))
    ):
        host = definitions.host_of(str(agent.value("agent_card_url"))) or f"the address in {agent.file}"
        found.append(f"It sends the prompt to a remote agent at {host}, which no hook follows")
    if not agent.is_understood:
        found.append(f"Sayso cannot read {agent.file}, so it may run anything, or be remote")
    return found
