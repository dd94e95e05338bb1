# For mcp-server-git. Its reads pass, staging and new branches are allowed, and all else is held.
version: 1
rules:
  - name: staging-and-new-branches
    server: git
    tool: [git_add, git_create_branch]
    then: allow

  - name: commits-are-reviewed
    server: git
    tool: git_commit
    then: ask
    expires: 2h
    reason: A commit takes whatever is staged
