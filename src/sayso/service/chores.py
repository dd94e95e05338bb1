"""Recurring work, which whichever node comes first does for all. There is no leader."""

import sqlalchemy as sa

from sayso.service.context import Service
from sayso.store.tables import chores

_DUE_AT = sa.select(chores.c.due_at).where(chores.c.id == sa.bindparam("name"))


def take(service: Service, name: str, seconds: float) -> bool:
    """Whether this node is to do the chore now. It is due again after `seconds`."""
    with service.read() as snapshot:
        due_at = snapshot.value(_DUE_AT, name=name)
    if due_at is None or due_at > service.clock() + 2 * seconds:  # new, or the clock has been set back
        with service.change() as transaction:
            if transaction.value(_DUE_AT, name=name) == due_at:
                transaction.execute(chores.delete().where(chores.c.id == name))
                transaction.execute(chores.insert().values(id=name, due_at=0))
    elif due_at > service.clock():
        return False
    return bool(service.lease(chores, chores.c.id == name, seconds=seconds))
