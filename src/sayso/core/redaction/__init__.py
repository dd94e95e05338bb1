"""Finds and masks secrets in text: for notices, labels, the importer and servers' errors.

Every search takes linear time. Patterns are compiled when first used, since the relay imports this.
"""

from sayso.core.redaction.labels import MASK, URL, masked_command, masked_url
from sayso.core.redaction.names import is_secret_name
from sayso.core.redaction.scanner import Span, in_text, in_words, masked, replaced

__all__ = [
    "MASK",
    "URL",
    "Span",
    "in_text",
    "in_words",
    "is_secret_name",
    "masked",
    "masked_command",
    "masked_url",
    "replaced",
]
