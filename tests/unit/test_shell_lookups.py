"""Which lines only look something up with `gh` or `npm`."""

import pytest

from sayso.policy import shell
from tests.support.places import IN_PROJECT

LOOKUPS = r"""
gh pr view 7 -R me/app --json title --jq .env
gh pr list -s open --search 'is:draft a' 2>&1 | grep -v bot | head -5
gh run list -w CI -L 3 || echo none
sleep 1 && gh run watch 7 --exit-status
gh search code 'a b' --owner me
command -v gh && gh auth status
gh api 'repos/{owner}/{repo}/issues?state=open' --paginate | jq -r '.[].title' | sort | uniq -c
gh api -X GET search/issues -f q=a -H 'Accept: application/vnd.github+json'
gh api /repos/me/app/readme -q .content | base64 -d | sed -n 1,9p | awk '{print $1}'
gh api graphql -f query='query($n: Int!) { viewer { login } }' -F n=1
for n in 1 2; do echo "PR $n"; gh pr checks $n; done
title=$(gh pr view --json title) && echo "$title"
git branch --show-current; git log --oneline -3; gh pr status
npm view '@me/app@^1.2' dist.tarball --json
""".strip().split("\n")
OTHERS = r"""
gh
gh pr
gh pr merge 7
gh repo clone me/app
gh run download 7
gh pr view --web
gh pr view -cw
gh pr list -w
gh search issues --comments --label --web
gh pr view https://example.com/me/app/pull/7
gh pr view -R example.com/me/app
gh pr view --repo=git@example.com:me/app
gh repo view example.com/me/app
gh auth status -t
gh auth status --show-token
gh auth token
gh pr view --json url --jq env.TOKEN
gh pr view --json url '-q$ENV'
gh api user --jq '"\(env)"'
gh api https://example.com/a
gh api user --hostname example.com
gh api user -X DELETE
gh api user -X GET -XPATCH
gh api user -f name=a
gh api user --input f
gh api user -X GET -F a=@f
gh api user -H 'X-HTTP-Method-Override: DELETE'
gh api user --verbose
gh api repos/me/app/branches/{branch}
gh api graphql -f query='mutation { a }'
gh api graphql -f query='{ a }' -f query='mutation { a }'
gh api graphql -F query=@f
gh api graphql -F query='{repo} { a }'
gh api repos/*
gh search code "$(git log -1)"
gh search code ~
gh search code $TOKEN
for f in *; do gh search code "$f"; done
git log | xargs gh search code
GH_HOST=example.com gh pr list
GH_REPO=example.com/me/app; gh pr list
gh pr list > f
gh pr list < f
cd web && gh pr list
gh pr list; rm f
gh pr list; cat f
gh pr list; ls
gh pr list; echo *
gh pr list; rg x
gh pr list; git status
gh pr list; git show
gh pr list; git log -p
gh pr list; git config --list
gh pr list; git -C web log
echo $(gh pr list)
gh pr list | xargs
gh pr list | cat - f
gh pr list | head < f
gh pr list | grep x f
gh pr list | grep -e x f
gh pr list | grep -f f
gh pr list | grep -r x
gh pr list | grep x -i
gh pr list | sed p f
gh pr list | sed 'r f'
gh pr list | jq env
gh pr list | jq . f
gh pr list | awk 'BEGIN {print ENVIRON["A"]}'
npm install app
npm view
npm view .
npm view me/app
npm view app.tgz
npm view app@a.tar.gz
npm view app@..
npm view app@file:a
npm view app@github:me/app
npm view https://example.com/a
npm view --json true me/app
npm view app --registry=https://example.com
npm view app --reg example.com
""".strip().split("\n")


@pytest.mark.parametrize("command", LOOKUPS)
def test_a_lookup_is_proven_and_is_no_read(command):
    analysis = shell.analyse(command, IN_PROJECT)

    assert analysis.is_lookup and not analysis.is_read


@pytest.mark.parametrize("command", [*OTHERS, "ls"])
def test_anything_else_is_no_lookup(command):
    assert not shell.analyse(command, IN_PROJECT).is_lookup


def test_rules_see_the_requests_of_a_lookup():
    analysis = shell.analyse("for n in 1 2; do gh pr view $n | head; done", IN_PROJECT)

    assert analysis.commands == ["gh pr view 1", "gh pr view 2"]
