"""Clients made with the official Python and TypeScript SDKs."""

import json
import subprocess

from mcp import Client, StdioServerParameters

from tests.support.peers import NODE


def gated(sayso, command, *options):
    sayso.warm_up()
    return [sayso.program, "run", *options, "--", *map(str, command)]


def python_client(sayso, command, **options):
    program, *arguments = map(str, command)
    return Client(StdioServerParameters(command=program, args=arguments, env=sayso.environment), **options)


def plain(result):
    return result.model_dump(by_alias=True, exclude_none=True, mode="json")


class TypeScriptClient:
    def __init__(self, sayso, generation, command):
        self._process = sayso.spawn(
            ["node", NODE / "client.js", generation, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.hello = self.answer()

    def start(self, name, arguments, **options):
        print(
            json.dumps({"name": name, "arguments": arguments, **options}),
            file=self._process.stdin,
            flush=True,
        )

    def answer(self):
        return json.loads(self._process.stdout.readline())

    def call(self, name, arguments, **options):
        self.start(name, arguments, **options)
        return self.answer()
