"""Which calls a grant admits."""

import pytest

from sayso.core import local
from sayso.core.call import Call, Server
from sayso.core.errors import InvalidInput
from sayso.policy.grants import Bounds, Widening
from tests.support.peers import tool
from tests.support.places import IN_PROJECT

PUSH = tool("push", inputSchema={"properties": {"repo": {}, "branch": {}, "force": {}}})
ASKED = {"repo": "/src/app", "branch": "fix"}
OTHERS = {
    "itself": ASKED,
    "branch": {**ASKED, "branch": "main"},
    "repo": {**ASKED, "repo": "/src/lib"},
    "force": {**ASKED, "force": True},
    "fewer": {"repo": "/src/app"},
}


def call(arguments, **context):
    input = {local.CONTEXT: {**IN_PROJECT, **context}} if context else None
    definition = local.definition("Bash", "shell") if context else PUSH
    return Call("agent", Server("git", "", ""), "push", definition, arguments, input)


@pytest.mark.parametrize(
    ("widening", "admitted"),
    [
        (Widening(), "itself"),
        (Widening(same=["repo", "branch"]), "itself"),
        (Widening(same=["repo"]), "itself branch fewer"),
        (Widening(any=["branch"]), "itself branch fewer"),
        (Widening(any=["force"]), "itself force"),
        (Widening(under={"repo": "/src"}), "itself branch repo fewer"),
        (Widening(under={"repo": "/src"}, any=["force"]), "itself repo force"),
        (Widening(same=["force"], any_arguments=True), "itself branch repo fewer"),
        (Widening(any_arguments=True), "itself branch repo force fewer"),
    ],
)
def test_what_a_grant_admits(widening, admitted):
    bounds = Bounds.around(call(ASKED), widening)
    assert [name for name, arguments in OTHERS.items() if bounds.admit(call(arguments))] == admitted.split()


@pytest.mark.parametrize(
    "widening", [Widening(same=["brnach"]), Widening(any=["froce"]), Widening(same=["repo"], any=["repo"])]
)
def test_a_mistake_widens_nothing(widening):
    with pytest.raises(InvalidInput):
        Bounds.around(call(ASKED), widening)


def test_a_command_is_granted_in_its_folder_whatever_its_caption():
    asked, here = {"command": "rm -r build", "description": "Clean"}, IN_PROJECT["cwd"]
    bounds = Bounds.around(call(asked, cwd=here), Widening())
    assert bounds.admit(call({**asked, "description": "Tidy up"}, cwd=here))
    assert not bounds.admit(call(asked, cwd="/home/me"))
    assert not bounds.admit(call({**asked, "dangerouslyDisableSandbox": True}, cwd=here))
