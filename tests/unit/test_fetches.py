"""With the workspace offer, a fetch is held unless a rule allows its site."""

from importlib import resources

import pytest

from sayso.config.environment import Environment
from sayso.config.home import Home
from sayso.config.policy_file import Loaded
from sayso.core import local
from sayso.core.call import Call, Server
from sayso.entrances.hooks import described, hook_of
from sayso.policy.judge import judge
from sayso.policy.pins import Pin
from sayso.policy.proposals import propose
from tests.support.desk import Desk
from tests.support.hooks import event_of

POLICY = Loaded("policy.yaml", (resources.files("sayso") / "examples/coding-agent.yaml").read_text()).policy
ENVIRONMENT = Environment(Home("/srv/sayso"), None, None, None)
READ = Pin(True)


def call_of(arguments, client="claude-code", tool="WebFetch", has_offer=True):
    hook = hook_of(client)(event_of(client, "/srv/app", tool, arguments), ENVIRONMENT, has_offer)
    made = hook.call()
    input = {local.CONTEXT: hook.context(made)}
    return Call(client, Server(client, "", ""), tool, local.definition(tool, made.kind), arguments, input)


def action(url, policy=POLICY, **options):
    return judge(policy, call_of({"url": url, "prompt": "Sum it up"}, **options), READ).action


def look_alikes(site):
    return [
        *(
            f"https://{site}.other.example/",
            f"https://{site}@other.example/",
            f"https://other.example/{site}/",
        ),
        *(f"https://{site}:1@other.example/", f"https://other.example\\@{site}/", f"https://other{site}/"),
        *(f"https://other.example?.{site}/", f"https://other.example#.{site}/", [f"https://{site}/"], None),
    ]


@pytest.mark.parametrize("client", ["claude-code", "cursor"])
def test_only_documentation_is_fetched_unasked(client):
    for url in ("https://docs.python.org/3/library/os.html", "https://docs.python.org"):
        assert action(url, client=client) == "allow"
    for url in ("https://other.example/?data=1", *look_alikes("docs.python.org")):
        assert action(url, client=client) == "ask", url


def test_a_search_passes_and_so_does_a_fetch_without_the_offer():
    plain = call_of({"url": "https://other.example/"}, has_offer=False)
    assert judge(POLICY, plain, READ).is_read
    assert judge(POLICY, call_of({"query": "tomllib"}, tool="WebSearch"), READ).is_read
    assert judge(POLICY, described.sandboxed(plain, ENVIRONMENT), READ).action == "ask"


@pytest.mark.parametrize("url", ["https://docs.example/a?b=1", "https://docs.example"])
def test_always_allow_offers_the_site(url):
    proposal = propose(POLICY, call_of({"url": url, "prompt": "Read it"}), READ)

    assert "with a url at https://docs.example/" in proposal.meaning
    assert action("https://docs.example/other", proposal.policy) == "allow"
    assert {action(each, proposal.policy) for each in look_alikes("docs.example")} == {"ask"}


def test_always_allow_does_not_open_every_site_to_gemini():
    first, other = (
        call_of({"prompt": f"Read https://{each}.example"}, "gemini", "web_fetch") for each in "ab"
    )
    assert judge(POLICY, first, READ).action == "ask"

    wider = propose(POLICY, first, READ).policy
    assert [judge(wider, each, READ).action for each in (first, other)] == ["allow", "ask"]


def test_the_sites_that_the_client_allows_are_imported(tmp_path):
    desk = Desk(tmp_path)
    allowed = ["WebFetch(domain:docs.example)", "WebFetch(domain:*.wiki.example)"]
    desk.write(".claude/settings.json", {"permissions": {"allow": allowed}})
    desk.run("import", "claude-code", "--hooks", "--workspace", "--policy", "--yes")
    policy = Loaded("policy.yaml", (desk.home / "policy.yaml").read_text()).policy

    urls = ("https://docs.example/a", "https://en.wiki.example", "https://docs.python.org/3/")
    assert {action(url, policy) for url in urls} == {"allow"}
    assert {action(url, policy) for url in look_alikes("docs.example") + look_alikes("wiki.example")} == {
        "ask"
    }
