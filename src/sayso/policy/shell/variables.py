"""The names that a proven line may assign. Any other could steer the shell, or be exported and steer a program."""

import re

# Programs read their settings from names in capitals, so those are listed one by one.
_OWN = re.compile(
    r"[a-z][a-z0-9_]*|[A-Z]|BASE|DIR|FILES?|NAME|PATTERN|REPO|ROOT|"
    r"(?!GIT|GH_)([A-Z]+_)*(BRANCH|COMMIT|COUNT|NUMBER|PR|SHA|TOTAL)"
)
# Most are zsh's: `path` is `PATH` there.
_SPECIAL = re.compile(
    r"(cd|f|mail|man|module_)?path|(dis_)?([gs]?aliases|builtins|functions(_source)?|patchars|reswords)|"
    r"argv|auto_resume|commands|dirstack|epochtime|errnos|fignore|func(file|source)?trace|funcstack|histchars|"
    r"history(words)?|job(dirs|states|texts)|keymaps|langinfo|mapfile|modules|nameddirs|options|parameters|"
    r"(pipe)?status|prompt|psvar|signals|sysparams|term(cap|info)|user(dirs|groups)|watch|widgets|"
    r"(npm|zle|zsh)_\w*|\w*_(functions|proxy)"
)


def is_own(name: str) -> bool:
    return bool(_OWN.fullmatch(name)) and not _SPECIAL.fullmatch(name)
