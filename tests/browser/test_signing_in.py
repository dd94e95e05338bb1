"""Getting to the inbox, and keeping everyone else out of it."""

import itertools
import json
import re
import time
from urllib.parse import urlsplit

import pytest

from sayso.core import limits
from sayso.core.errors import Forbidden
from tests.support.browser import armed, button, expect, signed_in
from tests.support.peers import eventually, request_of, text_of

pytestmark = pytest.mark.starts_cold


def sign_in(sayso, secret):
    response = sayso.http("POST", "/sign-in", body=json.dumps({"secret": secret}))
    return response, json.loads(response.read())


@pytest.fixture
def opened(sayso):
    """The addresses that Sayso has given to the person's browser."""
    program, record = sayso.folder / "browser", sayso.folder / "opened"
    program.write_text(f'#!/bin/sh\necho "$1" >> {record}\n')
    program.chmod(0o755)
    record.touch()
    sayso.environment["BROWSER"] = str(program)
    return lambda: record.read_text().split()


def test_a_scanner_does_not_use_up_a_link_and_a_person_uses_it_once(sayso, server, new_page):
    answer = sayso.relay(server, wait=0).call("write")
    card = re.search(r"http://\S+", text_of(answer))[0]
    assert urlsplit(card)[2:] == (f"/requests/{request_of(answer)['id']}", "", "")
    link = sayso.sign_in_link()
    entries = len(sayso.log())
    for method in ("HEAD", "GET") * 3:
        assert sayso.http(method, "/" + link.split("/", 3)[3].replace("#", "?")).status == 200
        assert sayso.http(method, urlsplit(card).path).status == 303
    assert len(sayso.log()) == entries

    waiting_tab = new_page(card)
    expect(waiting_tab.get_by_text("sayso open")).to_be_visible()
    page = waiting_tab.context.new_page()
    page.goto(link)
    assert "#" not in signed_in(page).url
    expect(waiting_tab).to_have_url(card)
    expect(new_page(link).get_by_role("alert")).to_contain_text("has been used")


def test_links_and_sessions_expire(sayso):
    sayso.start_with_shifted_clock()
    late, response = sayso.sign_in_link(), sign_in(sayso, sayso.token)[0]
    cookie = {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}
    sayso.pass_time(limits.SIGN_IN_LINK_LIFETIME + 1)
    assert sign_in(sayso, urlsplit(late).fragment)[0].status == 401
    assert sayso.http("GET", "/", cookie).status == 200
    sayso.pass_time(limits.SESSION_LIFETIME)
    assert sayso.http("GET", "/", cookie).status == 303


@pytest.mark.slow
def test_a_cookie_alone_decides_nothing(sayso, server):
    request_id = sayso.relay(server, wait=0).hold("write")
    response, session = sign_in(sayso, sayso.token)
    assert "HttpOnly" in response.headers["Set-Cookie"]
    cookie = {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}
    both = {**cookie, "Sayso-Session-Key": session["key"]}
    approve, body = (
        f"/api/v1/requests/{request_id}/approve",
        json.dumps({"digest": sayso.show(request_id)["digest"]}),
    )

    page = sayso.http("GET", "/", cookie)
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert session["key"].encode() not in page.read()
    assert sayso.http("GET", "/", {**cookie, "Host": "evil.example"}).status == 403
    assert sayso.http("POST", approve, cookie, body).status == 401
    assert sayso.http("POST", approve, {**cookie, "Sayso-Session-Key": "guess"}, body).status == 401
    assert sayso.http("POST", "/api/v1/sign-in-links", cookie).status == 401
    assert sayso.http("POST", approve, {**both, "Origin": "http://127.0.0.1:1"}, body).status == 403
    assert sayso.http("POST", approve, both, "{}").status == 422
    assert sayso.show(request_id)["status"] == "pending"
    assert sayso.http("POST", approve, both, body).status == 200


@pytest.mark.slow
def test_only_people_sign_in(sayso):
    assert sign_in(sayso, sayso.new_token("coder", "agent"))[0].status == 403
    unused = urlsplit(sayso.sign_in_link()).fragment
    assert sayso.http("GET", "/", {"Cookie": f"sayso_{sayso.home.address().port}={unused}"}).status == 303
    with sayso.home.issue_pass("home") as secret:
        assert sign_in(sayso, secret)[0].status == 403
        with pytest.raises(Forbidden):
            sayso.sign_in_link(secret)


def test_signing_in_with_a_token_and_out_again(sayso, new_page):
    token = sayso.token
    page = new_page(sayso.status()["url"])
    page.get_by_label("Or use your token").fill(f" {token} ")
    button(page, "Sign in").click()
    signed_in(page).get_by_role("button", name="ada").click()
    button(page, "Sign out").click()
    expect(page).to_have_url(re.compile("/sign-in"))
    page.goto(sayso.status()["url"])
    expect(page.get_by_role("heading", name="Sign in to Sayso")).to_be_visible()


def test_open_signs_the_owner_in(sayso, opened, new_page):
    assert sayso.terminal("open").wait() == 0
    (link,) = opened()
    expect(new_page(link).get_by_role("button", name="owner")).to_be_visible()


def test_open_prints_the_link_where_there_is_no_browser(sayso):
    printed = sayso.output(
        "open", SAYSO_TOKEN=sayso.token, BROWSER="", DISPLAY="", WAYLAND_DISPLAY="", SSH_CONNECTION="1"
    )
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/sign-in#sayso_link_\w+\n", printed)


def test_the_browser_opens_once_when_nobody_is_looking(sayso, server, opened, new_page):
    sayso.start_with_shifted_clock()
    client = sayso.relay(server, wait=0)
    client.call("read")
    assert opened() == []
    for n in range(5):
        client.hold("write", {"n": n})
    eventually(opened)
    time.sleep(0.5)
    (link,) = opened()
    page = new_page(link)
    expect(page.get_by_role("heading", level=1)).to_have_text("write")

    sayso.pass_time(limits.BROWSER_PAUSE + 1)
    armed(page)
    client.hold("write", {"n": "while the inbox is open"})
    time.sleep(0.5)
    assert len(opened()) == 1

    page.close()
    later = itertools.count(5)
    eventually(lambda: client.hold("write", {"n": next(later)}) and len(opened()) == 2)


@pytest.mark.slow
@pytest.mark.parametrize("why", ["watch is open", "it is switched off", "the switch is mistyped"])
def test_the_browser_stays_shut(sayso, server, opened, why):
    if why == "watch is open":
        sayso.terminal("watch").expect_exact("Waiting for requests")
    else:
        sayso.home.prepare()
        sayso.home.config.write_text("open_browser: false" if "off" in why else "open-browser: false")
    sayso.relay(server, wait=0).hold("write")
    time.sleep(0.7)
    assert opened() == []
    if "mistyped" in why:
        page = sayso.http("GET", "/", {"Authorization": f"Bearer {sayso.token}"}).read().decode()
        assert "config.yaml:1: open-browser: unknown key. Did you mean `open_browser`?" in page
