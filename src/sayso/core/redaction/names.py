"""Whether the name of a field, variable, header or flag says that its value is secret."""

import re

_WORD_BREAK = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})(?<!PAS)(?<!SECRE)(?<!TOKE)|[^A-Za-z]+"
# The patterns of names below are for words in lower case, each with an underscore on either side.
_SECRET = (
    r"pass_?(word|wd|phrase|code)|secret(?!ar)|credential|authori[sz]ation|cookie(?!cutter)|bearer|mnemonic"
    r"|token(?!i[sz])|conn(ection)?_?str|(api|access|auth|refresh|private|signing|encryption|ssh)_?key"
    r"|[a-z]_?key_(base_|data_)?$|[a-z]_sk_$|(php|j)sess(ion)?id"
    r"|_(pw|pin|t?otp|cvv|cvc|auth|authentication|jwt|dsn|pat|psk|creds?)_|(pass|pwd)_"
)
_AMBIGUOUS = r"webhook|_key_|^_keys_$|_(sig|signature|sid|session)_$"
_HARMLESS = (
    r"(?<=_)((by|com|sur|tres|over|under|encom)pass|oldpwd|(mon|tur|hoc|don|joc|whis|turn|p|f)key|[gl]si_sk"
    r"|(primary|foreign|unique|composite|sort|sorting|partition|hash|range|row|column|index|shard|cache|lookup"
    r"|group|routing|idempotency|dedupe?|issue|project|parent|epic|space|board|object|file|s|blob|item|record"
    r"|field|tag|label|meta|metadata|parameter|property|attribute|config|setting|flag|feature|translation|map"
    r"|source|target|destination|old|new|start|end|by|public|pub|publishable|host|hot|sub|shortcut|press)_?key"
    r"|(max|num|total|input|output|prompt|completion)_?tokens)(?=_)"
)

_NUMBER = r"(?i:yes|no|on|off)|\d[\d.:TZ+-]{,30}[smhd]?|\[\]?"
_WORDS = r"[a-z]{1,15}(?:[-_./:](?:[a-z]{1,15}|\d{1,4})){,12}"
_PATH = r"[~.]{,2}/[\w./-]++|[\w./-]{1,200}\.[a-z]{2,4}"
# Such a name may only describe a secret. The value is shown if it is of the kind that the name suggests.
_ABOUT = {
    r"_(file|filename|path|dir|jar|sock)_$": f"{_WORDS}|{_PATH}",
    r"_(names?|arn|ref|type|method|mode|provider|scheme|helper|policy|host|(?<=auth_)(user|username|service)"
    r"|py|js|ts|tsx|go|rs|rb|java|json|ya?ml|md|txt)_$": f"{_WORDS}|{_NUMBER}",
    r"_(env|var)_$": r"[A-Z]{1,15}(?:_[A-Z]{1,15}){1,6}",
    r"_(tokens|port|(?<!secret_)id|count|limit|budget|usage|length|size|rate|ttl|timeout|expiry|expires|at"
    r"|enabled|required)_$|^_(no|ask|use|has|is|skip|require|show|max)_": _NUMBER,
}


def is_secret_name(name: str, value: str | None = None, *, include_ambiguous: bool = False) -> bool:
    """Names such as `key` and `session` are ambiguous: secret in a variable or a URL, but not as a call's field.

    `value` decides for a name such as `token_file` or `token_count`. Without one, these are not secret.
    """
    name = re.sub(r"\bPat\b", "", name)  # a person, and no personal access token
    words = re.sub(_HARMLESS, "-", f"_{re.sub(_WORD_BREAK, '_', name).strip('_').lower()}_")
    if not (re.search(_SECRET, words) or (include_ambiguous and re.search(_AMBIGUOUS, words))):
        return False
    kinds = (kind for about, kind in _ABOUT.items() if re.search(about, words))
    return not any(value is None or re.fullmatch(kind, value) for kind in kinds)
