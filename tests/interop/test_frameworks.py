"""The adapters on the real frameworks. The agents are the examples, whose models repeat what the tool said."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sayso import Unavailable
from sayso.core import limits
from tests.support.frameworks import load, refunds, run, run_in_another_process, statuses
from tests.support.peers import PATIENCE

pytestmark = [pytest.mark.extras, pytest.mark.usefixtures("in_its_home")]

EDIT = {"customer": "ada", "amount": 80}


@pytest.fixture(params=["langgraph", "openai_agents", "pydantic_ai"])
def example(request):
    return load(request.param)


def test_a_run_pauses_in_one_process_and_resumes_in_another(sayso, example):
    assert run(example).startswith("Paused")
    request_id = sayso.await_one()
    assert sayso.show(request_id)["arguments"] == {"customer": "ada", "amount": 120}
    for _ in range(2):
        assert run(example).startswith("Paused")
    sayso.approve(request_id)
    assert refunds() == []
    saved = {path: shutil.copy(path, f"{path}.copy") for path in Path().glob("*-run.*")}

    assert run_in_another_process(example) == "Refunded 120 to ada."

    # A second worker that holds the same saved run gets the stored result.
    for path, backup in saved.items():
        shutil.copy(backup, path)
    assert run(example) == "Refunded 120 to ada."
    assert (refunds(), statuses(sayso)) == (["ada 120"], ["succeeded"])


def test_the_model_learns_of_a_rejection_an_edit_and_a_denial(sayso, example):
    run(example)
    sayso.reject(sayso.await_one(), comment="Too much.")
    assert "Too much." in run(example)

    run(example)
    sayso.approve(sayso.await_one(), arguments=EDIT)
    result, note = run(example).splitlines()
    assert result == "Refunded 80 to ada."
    assert "ada edited this call" in note

    sayso.write_policy("{version: 1, rules: [{name: no-refunds, tool: create_refund, then: deny}]}")
    assert "is denied" in run(example)
    assert refunds() == ["ada 80"]


def test_a_blocking_run_waits_for_the_decision(sayso, example):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, example, wait=None)
        request_id = sayso.await_one()
        assert refunds() == []
        sayso.approve(request_id)
        assert running.result(PATIENCE) == "Refunded 120 to ada."
    assert refunds() == ["ada 120"]


def test_nothing_runs_while_the_service_is_unreachable(sayso, example, monkeypatch):
    run(example)
    sayso.approve(sayso.await_one())
    with monkeypatch.context() as patch:
        patch.setenv("SAYSO_URL", f"http://127.0.0.1:{sayso.free_port()}")
        patch.setenv("SAYSO_AGENT_KEY", "unused")
        patch.setattr(limits, "OUTAGE", 0.2)
        with pytest.raises(Unavailable):
            run(example)
    assert refunds() == []
    assert run(example) == "Refunded 120 to ada."


def test_an_async_tool_node_runs_each_of_its_calls_once(sayso):
    from langchain.tools import ToolRuntime, tool
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import Command

    from sayso.integrations.langchain import SaysoMiddleware

    create_refund = load("langgraph").create_refund

    @tool
    def refund_by_command(customer: str, amount: int, runtime: ToolRuntime) -> Command:
        """Pay money back, and update the graph's state."""
        message = ToolMessage(create_refund.func(customer, amount), tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [message]})

    node = ToolNode(
        [create_refund, refund_by_command], awrap_tool_call=SaysoMiddleware(wait=1).awrap_tool_call
    )
    graph = (
        StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile(InMemorySaver())
    )

    def invoke(graph_input):
        return asyncio.run(graph.ainvoke(graph_input, {"configurable": {"thread_id": "one"}}))

    calls = [
        {"id": "1", "name": "refund_by_command", "args": {"customer": "ada", "amount": 1}},
        {"id": "2", "name": "create_refund", "args": {"customer": "bob", "amount": 2}},
    ]
    invoke({"messages": [AIMessage("", tool_calls=calls)]})
    ids = {request["tool"]: request["id"] for request in sayso.await_pending(2)}
    sayso.approve(ids["refund_by_command"], arguments=EDIT)
    (pause,) = invoke(Command(resume="approve"))["__interrupt__"]
    assert pause.value["sayso_request"] == ids["create_refund"]
    assert refunds() == ["ada 80"]

    sayso.approve(ids["create_refund"])
    results = {message.tool_call_id: message.text for message in invoke(None)["messages"][1:]}
    assert "edited this call" in results["1"]
    assert results["2"] == "Refunded 2 to bob."
    assert refunds() == ["ada 80", "bob 2"]


def test_a_langchain_tool_that_answers_with_an_error_is_logged_as_failed(sayso, monkeypatch):
    from langchain_core.tools import ToolException

    def decline(customer, amount):
        raise ToolException("The bank declined.")

    example = load("langgraph")
    monkeypatch.setattr(example.create_refund, "func", decline)
    monkeypatch.setattr(example.create_refund, "handle_tool_error", True)
    sayso.write_policy("{version: 1, rules: [{name: refunds, tool: create_refund, then: allow}]}")
    assert run(example) == "The bank declined."
    assert statuses(sayso) == ["failed"]


def test_the_approval_of_the_openai_sdk_decides_nothing(sayso):
    from agents import Agent, Runner
    from agents.testing import ModelStep, ScriptedModel

    example = load("openai_agents")
    model = ScriptedModel([ModelStep.respond(example.scripted_reply)] * 2)
    agent = Agent(name="support", model=model, tools=[example.guard_tool(example.create_refund)])

    async def approve_only_in_the_sdk():
        paused = await Runner.run(agent, "Refund Ada's order.")
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        resumed = asyncio.create_task(Runner.run(agent, state))
        finished, _ = await asyncio.wait([resumed], timeout=0.5)
        assert not finished
        sayso.reject(sayso.await_one())
        return (await resumed).final_output

    assert "was rejected" in asyncio.run(approve_only_in_the_sdk())
    assert refunds() == []


def test_openai_arguments_that_are_no_json_object_go_back_to_the_model(sayso):
    from agents import Agent, Runner
    from agents.testing import ModelStep, ScriptedModel, function_call

    example = load("openai_agents")
    broken_call = function_call("create_refund", '{"amount": ', call_id="1")
    model = ScriptedModel([[broken_call], ModelStep.respond(example.scripted_reply)])
    agent = Agent(name="support", model=model, tools=[example.guard_tool(example.create_refund)])

    async def pause_and_resume():
        state = (await Runner.run(agent, "Refund Ada's order.")).to_state()
        await example.release_decided(state)
        return (await Runner.run(agent, state)).final_output

    assert "must be a JSON object" in asyncio.run(pause_and_resume())
    assert refunds() == []


def test_pydantic_ai_validates_an_edit_of_a_model_with_aliases(sayso):
    from pydantic import BaseModel, Field, field_validator
    from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset
    from pydantic_ai.models.function import FunctionModel

    example = load("pydantic_ai")

    class Refund(BaseModel):
        customer: str
        euros: int = Field(alias="amount")

        @field_validator("euros")
        @classmethod
        def is_round(cls, euros):
            assert euros % 10 == 0, "not a round sum"
            return euros

    def create_refund(refund: Refund) -> str:
        return example.create_refund(refund.customer, refund.euros)

    agent = Agent(
        FunctionModel(example.scripted_reply),
        toolsets=[example.SaysoToolset(FunctionToolset([create_refund]))],
        output_type=[str, DeferredToolRequests],
    )
    for amount, told in [(81, "not a round sum"), (80, "Refunded 80")]:
        paused = agent.run_sync("Refund Ada's order.")
        request_id = sayso.await_one()
        assert sayso.show(request_id)["arguments"] == {"customer": "ada", "amount": 120}
        sayso.approve(request_id, arguments={**EDIT, "amount": amount})
        go_on = paused.output.build_results(approve_all=True)
        assert (
            told in agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=go_on).output
        )
    assert refunds() == ["ada 80"]


def test_an_edit_does_not_wait_for_a_preview_that_no_adapter_can_make(sayso, example):
    sayso.write_policy(
        "servers: {payments: {sql: {tool: create_refund, argument: customer, dialect: sqlite}}}"
    )
    run(example)
    sayso.approve(sayso.await_one(), arguments={**EDIT, "customer": "DELETE FROM t WHERE id = 1"})
    assert run(example).startswith("Refunded 80")
    assert refunds() == ["DELETE FROM t WHERE id = 1 80"]
