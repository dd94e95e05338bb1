"""What `re` and `shlex` would do on a read's way through a hook, which has no time to import them."""


def start_of(text: str, stops: str) -> str:
    """Up to the first of these characters."""
    for stop in stops:
        text = text.partition(stop)[0]
    return text


def is_of_a_word(character: str) -> bool:
    return character.isalnum() or character == "_"


def words_of(text: str) -> set[str]:
    """Each run of letters, digits and underscores."""
    others = {ord(each): " " for each in set(text) if not is_of_a_word(each)}
    return set(text.translate(others).split())


def quoted(*words: str) -> str:
    """As a POSIX shell takes them back."""
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    is_plain = word and word.isascii() and all(each.isalnum() or each in "_@%+=:,./-" for each in word)
    return word if is_plain else "'" + word.replace("'", "'\"'\"'") + "'"
