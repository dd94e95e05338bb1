"""Models that give every call the same id, on the real frameworks."""

import asyncio
import json
from uuid import UUID

import pytest

from tests.support.frameworks import load, refunds, run, run_in_another_process, statuses

pytestmark = [pytest.mark.extras, pytest.mark.usefixtures("in_its_home")]

ALLOW = "{version: 1, rules: [{name: refunds, tool: create_refund, then: allow}]}"
AMOUNTS = [1, 1, 2]


def arguments(prompt):
    return {"customer": "ada", "amount": int(prompt)}


def assert_each_ran(answers):
    assert answers == [f"Refunded {amount} to ada." for amount in AMOUNTS]
    assert refunds() == [f"ada {amount}" for amount in AMOUNTS]


def openai_agent(wait=0):
    from agents import Agent
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    def reply(call):
        if "output" in (latest := call.input[-1]):
            return [assistant_message(latest["output"])]
        return [function_call("create_refund", arguments(latest["content"]), call_id="call_0")]

    example = load("openai_agents")
    tools = [example.guard_tool(example.create_refund, wait=wait)]
    return Agent(name="support", model=ScriptedModel([ModelStep.respond(reply)] * 9), tools=tools)


def langchain_agent(checkpointer=None, calls=1, message_id=None):
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    example = load("langgraph")

    class Model(example.ScriptedModel):
        def _generate(self, messages, *unused, **options):
            if isinstance(latest := messages[-1], ToolMessage):
                reply = AIMessage(latest.text)
            else:
                call = {"name": "create_refund", "args": arguments(latest.text), "id": "call_0"}
                reply = AIMessage("", tool_calls=[call] * calls, id=message_id)
            return ChatResult(generations=[ChatGeneration(message=reply)])

    middleware = [example.SaysoMiddleware()]
    return create_agent(Model(), [example.create_refund], middleware=middleware, checkpointer=checkpointer)


def pydantic_agent():
    from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset, ModelResponse, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    example = load("pydantic_ai")

    def reply(messages, info):
        if (latest := messages[-1].parts[-1]).part_kind != "user-prompt":
            return example.scripted_reply(messages, info)
        return ModelResponse([ToolCallPart("create_refund", arguments(latest.content), "call_0")])

    toolset = example.SaysoToolset(FunctionToolset([example.create_refund]))
    return Agent(FunctionModel(reply), toolsets=[toolset], output_type=[str, DeferredToolRequests])


@pytest.mark.parametrize("wait", [0, None])
def test_each_openai_run_makes_its_own_call(sayso, wait):
    from agents import Runner

    sayso.write_policy(ALLOW)
    agent = openai_agent(wait)
    assert_each_ran([asyncio.run(Runner.run(agent, str(amount))).final_output for amount in AMOUNTS])


@pytest.mark.parametrize("is_nested", [False, True])
def test_paused_openai_runs_keep_their_own_requests(sayso, is_nested):
    from agents import Agent, Runner, RunState
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    def delegate(call):
        if "output" in (latest := call.input[-1]):
            return [assistant_message(latest["output"])]
        return [function_call("support", {"input": latest["content"]}, call_id="outer_0")]

    def new_agent():
        if not is_nested:
            return openai_agent()
        model = ScriptedModel([ModelStep.respond(delegate)] * 2)
        return Agent(name="front", model=model, tools=[openai_agent().as_tool("support", "Refunds")])

    async def resume(saved):
        agent = new_agent()
        state = await RunState.from_string(agent, saved, context_override={"fresh": True})
        await load("openai_agents").release_decided(state)
        return await Runner.run(agent, state)

    first, second = (asyncio.run(Runner.run(new_agent(), "1")).to_state().to_string() for _ in range(2))
    sayso.approve(sayso.await_pending(2)[0]["id"])
    assert asyncio.run(resume(second)).interruptions
    assert [asyncio.run(resume(first)).final_output for _ in range(2)] == ["Refunded 1 to ada."] * 2
    assert (refunds(), statuses(sayso)) == (["ada 1"], ["succeeded", "pending"])


@pytest.mark.parametrize(
    ("has_checkpointer", "thread", "message_id"),
    [(False, None, None), (False, None, "reply"), (False, "one", "reply"), (True, "one", None)],
)
def test_each_langchain_turn_makes_its_own_call(sayso, has_checkpointer, thread, message_id):
    from langgraph.checkpoint.memory import InMemorySaver

    sayso.write_policy(ALLOW)
    agent = langchain_agent(InMemorySaver() if has_checkpointer else None, message_id=message_id)
    config = {"configurable": {"thread_id": thread}} if thread else {}
    assert_each_ran([agent.invoke({"messages": str(each)}, config)["messages"][-1].text for each in AMOUNTS])


def test_two_langchain_calls_with_one_id_in_one_message_both_run(sayso):
    from langgraph.checkpoint.memory import InMemorySaver

    sayso.write_policy(ALLOW)
    langchain_agent(InMemorySaver(), calls=2).invoke(
        {"messages": "1"}, {"configurable": {"thread_id": "one"}}
    )
    assert refunds() == ["ada 1", "ada 1"]


def test_a_langgraph_call_keeps_its_request_when_the_state_is_updated_during_the_pause(sayso):
    from langgraph.checkpoint.memory import InMemorySaver

    agent, thread = langchain_agent(InMemorySaver()), {"configurable": {"thread_id": "one"}}
    agent.invoke({"messages": "1"}, thread)
    agent.update_state(thread, {"messages": []}, as_node="model")
    sayso.approve(sayso.await_one())
    assert agent.invoke(None, thread)["messages"][-1].text == "Refunded 1 to ada."
    assert (refunds(), statuses(sayso)) == (["ada 1"], ["succeeded"])


@pytest.mark.parametrize("keeps_history", [True, False])
def test_each_turn_of_a_pydantic_conversation_makes_its_own_call(sayso, keeps_history):
    sayso.write_policy(ALLOW)
    agent, history, answers = pydantic_agent(), [], []
    for amount in AMOUNTS:
        result = agent.run_sync(str(amount), message_history=history, conversation_id="one")
        history = result.all_messages() if keeps_history else []
        answers.append(result.output)
    assert_each_ran(answers)


def test_each_streamed_pydantic_turn_makes_its_own_call(sayso):
    from pydantic_ai.models.function import DeltaToolCall, FunctionModel

    async def stream(messages, info):
        if (latest := messages[-1].parts[-1]).part_kind == "user-prompt":
            text = json.dumps(arguments(latest.content))
            yield {0: DeltaToolCall("create_refund", text, tool_call_id="call_0")}
        else:
            yield latest.content

    async def turn(amount):
        model = FunctionModel(stream_function=stream)
        async with pydantic_agent().run_stream(str(amount), model=model, conversation_id="one") as result:
            return await result.get_output()

    sayso.write_policy(ALLOW)
    assert_each_ran([asyncio.run(turn(amount)) for amount in AMOUNTS])


def by_vercel(messages):
    from pydantic_ai.ui.vercel_ai import VercelAIAdapter

    return VercelAIAdapter.load_messages(VercelAIAdapter.dump_messages(messages))


def from_parts(messages):
    """Keeps no run id, conversation id or time."""
    return [type(message)(message.parts) for message in messages]


def resume(paused, rebuild, conversation=None):
    return pydantic_agent().run_sync(
        message_history=rebuild(paused.all_messages()),
        deferred_tool_results=paused.output.build_results(approve_all=True),
        conversation_id=conversation,
    )


def id_of(paused):
    return paused.output.metadata["call_0"]["sayso_request"]


@pytest.mark.parametrize(
    ("rebuild", "names"),
    [(by_vercel, "AB"), (from_parts, "AB"), (by_vercel, [None, None]), (list, [None, None])],
)
def test_each_pydantic_conversation_resumes_to_its_own_outcome(sayso, rebuild, names):
    first, second = (pydantic_agent().run_sync("1", conversation_id=name) for name in names)
    assert id_of(resume(first, rebuild, names[0])) == id_of(first)
    sayso.reject(id_of(first))
    sayso.approve(id_of(second))
    for _ in range(2):
        assert "rejected" in resume(first, rebuild, names[0]).output
        assert resume(second, rebuild, names[1]).output == "Refunded 1 to ada."
    assert (refunds(), statuses(sayso)) == (["ada 1"], ["rejected", "succeeded"])


@pytest.mark.parametrize("rebuild", [by_vercel, from_parts])
@pytest.mark.parametrize("name", ["A", None])
def test_a_rebuilt_run_that_is_resumed_again_does_not_run_again_under_a_grant(sayso, rebuild, name):
    paused = pydantic_agent().run_sync("1", conversation_id=name)
    sayso.output("approve", id_of(paused), "--for", "1h", SAYSO_TOKEN=sayso.token)
    assert [resume(paused, rebuild, name).output for _ in range(3)] == ["Refunded 1 to ada."] * 3
    assert refunds() == ["ada 1"]


@pytest.mark.parametrize(
    "rebuild",
    [by_vercel, from_parts, lambda messages: messages[-2:], lambda messages: by_vercel(messages[-2:])],
    ids=["vercel", "parts", "trimmed", "trimmed and vercel"],
)
def test_a_later_turn_with_the_same_call_resumes_to_its_own_outcome(sayso, rebuild):
    first = pydantic_agent().run_sync("1", conversation_id="A")
    sayso.reject(id_of(first))
    history = resume(first, rebuild, "A").all_messages()
    second = pydantic_agent().run_sync("1", message_history=history, conversation_id="A")
    sayso.approve(id_of(second))
    assert "rejected" in resume(first, rebuild, "A").output
    assert refunds() == []
    assert resume(second, rebuild, "A").output == "Refunded 1 to ada."
    assert (refunds(), statuses(sayso)) == (["ada 1"], ["rejected", "succeeded"])


def test_a_conversation_that_keeps_no_history_resumes_its_latest_turn(sayso):
    for decide, words in [(sayso.reject, "rejected"), *[(sayso.approve, "Refunded 1")] * 2]:
        paused = pydantic_agent().run_sync("1", conversation_id="A")
        decide(id_of(paused))
        assert words in resume(paused, from_parts, "A").output
    assert refunds() == ["ada 1"] * 2


def test_a_resume_that_could_be_of_either_conversation_runs_nothing(sayso):
    first, second = (pydantic_agent().run_sync("1") for _ in range(2))
    sayso.reject(id_of(first))
    sayso.approve(id_of(second))
    assert "conversation's id" in resume(first, from_parts).output
    assert refunds() == []


def test_a_conversation_with_no_request_does_not_take_that_of_another(sayso):
    paused = pydantic_agent().run_sync("1", conversation_id="A")
    sayso.approve(id_of(paused))
    assert id_of(resume(paused, from_parts, "B")) != id_of(paused)
    assert refunds() == []


@pytest.mark.parametrize("framework", ["langgraph", "openai_agents"])
def test_a_second_run_with_the_same_id_is_asked_about_and_resumes_in_another_process(
    sayso, monkeypatch, framework
):
    example = load(framework)
    monkeypatch.setattr(example, "uuid4", lambda: UUID(int=0))
    for _ in range(2):
        assert run(example).startswith("Paused")
        sayso.approve(sayso.await_one())
        assert run_in_another_process(example) == "Refunded 120 to ada."
    assert (refunds(), statuses(sayso)) == (["ada 120"] * 2, ["succeeded"] * 2)
