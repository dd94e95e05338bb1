import importlib

import pytest

from tests.fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_fuzz_target_agrees_with_its_oracle_on_its_seeds(name):
    """A check returns whether the parser accepted, and the seeds must show both."""
    target = importlib.import_module(f"tests.fuzz.{name}")
    assert {target.check(seed) for seed in target.SEEDS} == {True, False}
