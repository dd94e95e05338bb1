"""Whether some people make a quorum. Each counts once, for one group, however many they belong to."""

from collections import Counter
from collections.abc import Mapping, Set

from sayso.core.verdict import Quorum

People = Mapping[str, Set[str]]
"""Each person's groups."""


def may_vote(quorum: Quorum, groups: Set[str]) -> bool:
    return not quorum or not groups.isdisjoint(quorum)


def is_met(quorum: Quorum, people: People) -> bool:
    return bool(people) and not missing(quorum, people)


def missing(quorum: Quorum, people: People) -> dict[str, int]:
    """The seats that stay empty when as many people as possible are seated."""
    seats = [group for group, count in sorted(quorum.items()) for _ in range(count)]
    seated: dict[int, str] = {}

    def seat(person: str, tried: set[int]) -> bool:
        for number, group in enumerate(seats):
            if group in people[person] and number not in tried:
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
        " and ".join(f"{count} from {group}" for group, count in sorted(quorum.items())) or "any one approver"
    )


def why_never(quorum: Quorum, everyone: People) -> str | None:
    if lacking := missing(quorum, everyone):
        return (
            f"This quorum can never be met: with everyone who has a token, it still lacks {in_words(lacking)}. "
            "Add people with `sayso token create NAME --role approver --group GROUP`."
        )
    return None
