"""Whether the name of a field, variable, header or flag says that its value is secret."""

import re

_WORD_BREAK = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[^A-Za-z]+"
# The patterns below are for words in lower case, each with an underscore on either side.
_SECRET = (
    r"pass_?(word|wd|phrase|code)|secret(?!ar)|credential|authori[sz]ation|cookie(?!cutter)|bearer|mnemonic"
    r"|token(?!s|i[sz])|conn(ection)?_?str|(api|access|auth|refresh)_?(key|token)"
    r"|(private|signing|encryption|ssh)_?key|[a-z]_?key_(base_|data_)?$|(php|j)sess(ion)?id"
    r"|_(pw|pin|t?otp|cvv|cvc|auth|authentication|jwt|dsn|pat|psk|creds?)_|(pass|pwd)_"
)
_HARMLESS = (
    r"(?<=_)((by|com|sur|tres|over|under|encom)pass|oldpwd|(first|second|render|single|multi)_pass"
    r"|pass_(through|rate|with|on|env)|(mon|tur|hoc|don|joc|whis|turn|p|f)key"
    r"|(primary|foreign|unique|composite|sort|sorting|partition|hash|range|row|column|index|shard|cache|lookup"
    r"|group|routing|idempotency|dedupe?|issue|project|parent|epic|space|board|object|file|s|blob|item|record"
    r"|field|tag|label|meta|metadata|parameter|property|attribute|config|setting|flag|feature|translation|map"
    r"|source|target|destination|old|new|start|end|by|public|pub|publishable|host|hot|sub|shortcut|press)_?key"
    r"|(page|next|continuation|pagination|sync|cancellation|idempotency|max|eos|bos|pad|stop)_?token)(?=_)"
)
# Such a name tells of a secret, and its value is none.
_ABOUT = (
    r"_(file|filename|path|dir|url|uri|endpoint|host|port|(?<!secret_)id|name|names|arn|ref|type|method|mode"
    r"|provider|scheme|(?<=auth_)(user|username|service|sock)|stdin|env|var|count|limit|budget|usage|length|size|ttl|timeout|expiry"
    r"|expires|at|enabled|required|policy|py|js|ts|tsx|go|rs|rb|java|json|ya?ml|md|txt)_$"
    r"|^_(no|ask|use|has|is|skip|require|show)_"
)
_SECRET_IN_A_SETTING = r"webhook|^_keys?_$|_(sig|signature|sid|session)_$"
_LONGEST = 200


def is_secret_name(name: str, is_setting: bool = False) -> bool:
    """`key` is a secret as a setting, such as a variable or a part of a URL, but not as a field of a call."""
    words = f"_{re.sub(_WORD_BREAK, '_', name[-_LONGEST:]).strip('_').lower()}_"
    if is_setting and re.search(_SECRET_IN_A_SETTING, words):
        return True
    telling = re.sub(_HARMLESS, "-", words)
    is_named = re.search(_SECRET, telling) or (is_setting and "_key_" in telling)
    return bool(is_named) and not re.search(_ABOUT, words)
