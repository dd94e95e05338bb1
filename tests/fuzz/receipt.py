"""A changed receipt verifies only if each of its steps is a step of the real one."""

from sayso.audit import receipts
from sayso.core import jsontext
from sayso.core.errors import InvalidInput, Unverified
from tests.fuzz import sample
from tests.fuzz.pieces import change, changed

TEXT = jsontext.dump(sample.RECEIPT)
REAL = receipts.verify(sample.RECEIPT, sample.KEY)
SEEDS = [
    b"",
    change(1, 0, b" "),
    *(change(place, 1, b"_") for place in range(0, len(TEXT), 150)),
    change(TEXT.index(b"500"), 3, b"499"),
    change(TEXT.index(b'"body"'), 6, b'"erased_by"'),
]


def check(data):
    text = changed(TEXT, data)
    try:
        receipt = receipts.verify(jsontext.parse(text), sample.KEY)
    except (InvalidInput, Unverified):
        assert text != TEXT
        return False
    assert receipt.checkpoint == REAL.checkpoint
    assert all(step in REAL.steps for step in receipt.steps)
    return True
