"""Whether some people make a quorum. Each counts once, for one group, however many they belong to."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set

from sayso.core.verdict import Quorum

People = Mapping[str, Set[str]]
"""Each person's groups."""


# Seats that an agent asked for. They are filled apart from the policy's, so that they add to those and
# cannot stand in for them, and so that one person can do for both.
_ASKED_GROUP, _ASKED_PEOPLE = "asked:group:", "asked:people:"


def asked_of_group(group: str) -> str:
    return _ASKED_GROUP + group


def asked_of_people(names: Iterable[str]) -> str:
    return _ASKED_PEOPLE + ",".join(sorted(names))


def _fits(seat: str, person: str, groups: Set[str]) -> bool:
    if seat.startswith(_ASKED_PEOPLE):
        return person in seat.removeprefix(_ASKED_PEOPLE).split(",")
    return seat.removeprefix(_ASKED_GROUP) in groups


def may_vote(quorum: Quorum, person: str, groups: Set[str]) -> bool:
    return not quorum or any(_fits(seat, person, groups) for seat in quorum)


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
            f"This quorum can never be met: with everyone who has a token, it still lacks {in_words(lacking)}. "
            "Add people with `sayso token create NAME --role approver --group GROUP`."
        )
    return None
