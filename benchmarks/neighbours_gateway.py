"""Scenarios for neighbours.py: what an agent can do to the gateway."""

import time

from gateway import Agent, start_server


def unread_replies(scene):
    """40 replies of 10 MB that are not read"""
    node = scene.start(version=1, gateway_servers={"tiny": {"url": start_server(scene.stack)}})
    url, key = f"{node.url}/mcp/tiny", {"Authorization": f"Bearer {node.new_key('first')}"}
    Agent(url, key).time_echo()

    def ask_and_sleep():
        agents = [Agent(url, key) for _ in range(40)]
        for agent in agents:
            agent.send("echo", text="x", times=10**7)
        time.sleep(5)
        for agent in agents:
            assert agent.connection.getresponse().status == 200
            agent.connection.close()

    return ask_and_sleep


SCENARIOS = [unread_replies]
