"""Judges SQL text: proves that it only reads, or says what it does. See docs/sql.md."""

from sayso.policy.sql.analysis import SIZE_LIMIT, analyse
from sayso.policy.sql.results import Analysis, Dialect, Facts

__all__ = ["SIZE_LIMIT", "Analysis", "Dialect", "Facts", "analyse"]
