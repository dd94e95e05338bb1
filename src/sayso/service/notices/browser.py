"""On a laptop: bring the inbox up when a call is held and nobody is looking."""

import logging
import threading

from sayso.core import limits, roles
from sayso.core.errors import SaysoError
from sayso.core.roles import PERMISSIONS, Actor, Role
from sayso.notify import browser
from sayso.service.context import Service
from sayso.service.people import sign_in
from sayso.service.wakeups import HELD

_log = logging.getLogger("sayso")


def open_browser_when_unwatched(service: Service) -> None:
    if browser.exists():
        listening = threading.Event()
        threading.Thread(target=_follow_holds, args=(service, listening), daemon=True).start()
        listening.wait()


def _follow_holds(service: Service, listening: threading.Event) -> None:
    held = threading.Event()
    not_before = 0.0
    with service.wakeups.listening([HELD], held.set):
        listening.set()
        while held.wait():
            held.clear()
            if service.wakeups.is_anyone_watching() or service.clock() < not_before:
                continue
            try:
                if service.settings().open_browser and not service.settings_problem():
                    not_before = service.clock() + limits.BROWSER_PAUSE
                    browser.show(sign_in.link(service, Actor(roles.OWNER, PERMISSIONS[Role.ADMIN])))
            except SaysoError as error:
                _log.warning("The browser was not opened: %s", error)
