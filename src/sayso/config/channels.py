"""The `notify` section of config.yaml."""

from sayso.config import yamlfile


class Channel(yamlfile.Section):
    type: str
