"""Whether some people make a quorum. Each counts once, for one group, however many they belong to."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from sayso.core.verdict import Escalation, Quorum

People = Mapping[str, Set[str]]
"""Each person's groups."""


# Seats that an agent asked for. They are filled apart from the policy's, so that they add to those and
# cannot stand in for them, and so that one person can do for both.
_ASKED_GROUP, _ASKED_PEOPLE = "asked:group:", "asked:people:"


_ADD_PEOPLE = "Add people with `sayso people add NAME --role approver --group GROUP`."


def asked_of_group(group: str) -> str:
    return _ASKED_GROUP + group


def asked_of_people(names: Iterable[str]) -> str:
    return _ASKED_PEOPLE + ",".join(sorted(names))


def _fits(seat: str, person: str, groups: Set[str]) -> bool:
    if seat in groups:
        return True
    if seat.startswith(_ASKED_PEOPLE):
        return person in seat.removeprefix(_ASKED_PEOPLE).split(",")
    return seat.removeprefix(_ASKED_GROUP) in groups


def named_by(seat: str) -> tuple[list[str], list[str]]:
    """The people and the groups that fit a seat."""
    if seat.startswith(_ASKED_PEOPLE):
        return seat.removeprefix(_ASKED_PEOPLE).split(","), []
    return [], [seat.removeprefix(_ASKED_GROUP)]


class Approvers(NamedTuple):
    """Who can decide one request."""

    needed: Quorum
    barred: Set[str] = frozenset()
    escalations: tuple[Escalation, ...] = ()
    """Those that have happened."""

    @property
    def groups(self) -> list[str]:
        return [*self.needed, *(step.to for step in self.escalations)]

    @property
    def escalated_to(self) -> list[str]:
        return sorted({name for step in self.escalations for names in named_by(step.to) for name in names})

    @property
    def has_seats(self) -> bool:
        """Whether it matters who approves."""
        return bool(self.needed or self.barred)

    def may_vote(self, person: str, groups: Set[str]) -> bool:
        counted = self._counted({person: groups})
        return bool(counted) and (
            not self.needed or any(_fits(seat, person, counted[person]) for seat in self.needed)
        )

    def is_met(self, people: People) -> bool:
        return is_met(self.needed, self._counted(people))

    def missing(self, people: People) -> dict[str, int]:
        return missing(self.needed, self._counted(people))

    def why_never(self, everyone: People) -> str | None:
        if self.barred and not (self.needed or self._counted(everyone)):
            return f"Only the agent's own person could decide this, and the rule bars them. {_ADD_PEOPLE}"
        return why_never(self.needed, self._counted(everyone))

    def _counted(self, people: People) -> People:
        """Without the barred, and with the seats that each can stand in for."""
        return {
            person: {
                *groups,
                *(seat for step in self.escalations if _fits(step.to, person, groups) for seat in step.seats),
            }
            for person, groups in people.items()
            if person not in self.barred
        }


def is_met(quorum: Quorum, people: People) -> bool:
    return bool(people) and not missing(quorum, people)


def missing(quorum: Quorum, people: People) -> dict[str, int]:
    asked = {seat: count for seat, count in quorum.items() if seat.startswith((_ASKED_GROUP, _ASKED_PEOPLE))}
    return _unfilled({seat: quorum[seat] for seat in quorum.keys() - asked}, people) | _unfilled(
        asked, people
    )


def _unfilled(quorum: Quorum, people: People) -> dict[str, int]:
    """The seats that stay empty when as many people as possible are seated."""
    seats = [group for group, count in sorted(quorum.items()) for _ in range(count)]
    seated: dict[int, str] = {}

    def seat(person: str, tried: set[int]) -> bool:
        for number, group in enumerate(seats):
            if _fits(group, person, people[person]) and number not in tried:
                tried.add(number)
                if number not in seated or seat(seated[number], tried):
                    seated[number] = person
                    return True
        return False

    for person in sorted(people):
        seat(person, set())
    return dict(Counter(group for number, group in enumerate(seats) if number not in seated))


def in_words(quorum: Quorum) -> str:
    return (
        " and ".join(_seats_in_words(seat, count) for seat, count in sorted(quorum.items()))
        or "any one approver"
    )


def _seats_in_words(seat: str, count: int) -> str:
    if not seat.startswith(_ASKED_PEOPLE):
        return f"{count} from {seat.removeprefix(_ASKED_GROUP)}"
    names = seat.removeprefix(_ASKED_PEOPLE).split(",")
    return " and ".join(names) if count == len(names) else f"{count} of {', '.join(names)}"


def why_never(quorum: Quorum, everyone: People) -> str | None:
    if lacking := missing(quorum, everyone):
        return (
            f"This quorum can never be met: with everyone who can decide, it still lacks {in_words(lacking)}. "
            + _ADD_PEOPLE
        )
    return None
