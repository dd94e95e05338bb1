"""config.yaml: how the service itself behaves."""

from typing import Literal

from sayso.config import yamlfile
from sayso.config.home import Home


class Settings(yamlfile.Section):
    version: Literal[1] = 1
    open_browser: bool = True


def load(home: Home) -> Settings:
    return yamlfile.Document(str(home.config), yamlfile.read_text(home.config) or "", Settings).value
