"""Text in a form that can be compared, whatever its case and its Unicode form."""

import re
import unicodedata

# The accents of Latin, Greek and Cyrillic, but for the stroke of ≠. Other scripts' marks are letters of the word.
_ACCENTS = "\u0300-\u0337\u0339-\u036f"
_UNSEEN = "\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff"
_IGNORED = re.compile(f"[{_ACCENTS}{_UNSEEN}]")
# Unicode does not take these apart.
_STROKES = str.maketrans("łøđħŧ", "lodht")


def caseless(text: str) -> str:
    """For names. Turkish pairs its four letters I otherwise than other languages do, so they are all one."""
    if text.isascii():
        return text.lower()
    # Twice, as in Unicode's compatibility caseless match: the letters of ㎒ have a case only once they are apart.
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", folded.replace("\u0131", "i").replace("i\u0307", "i"))


def plain(text: str) -> str:
    """For searches. Accents go too, since capitals are often written without them, and so does what is unseen."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize(
        "NFC", _IGNORED.sub("", unicodedata.normalize("NFD", caseless(text)))
    ).translate(_STROKES)
