# For a coding agent with `sayso import CLIENT --hooks --workspace`. What stays in the workspace runs, and can be
# undone. What leaves it is held.
version: 1
rules:
  - name: contained-commands
    when: shell.is_contained
    then: allow

  - name: workspace-edits
    server: [claude-code, codex, cursor, gemini]
    tool: [Write, Edit, MultiEdit, NotebookEdit, StrReplace, Delete, apply_patch, write_file, replace]
    when: files.in_workspace || files.in_scratch
    then: allow

  - name: lookups  # the reading forms of gh and npm view
    when: shell.is_lookup
    then: allow

  - name: documentation  # An address can carry data out, so other sites are held. Add those that you trust.
    server: [claude-code, cursor]
    tool: WebFetch
    when: |-
      has(args.url) && ["docs.python.org", "developer.mozilla.org", "nodejs.org", "www.typescriptlang.org", "react.dev",
        "doc.rust-lang.org", "git-scm.com", "docs.github.com", "docs.docker.com", "kubernetes.io"
      ].exists(site, (args.url + "/").startsWith("https://" + site + "/"))
    then: allow

  - name: own-worktrees
    server: claude-code
    tool: [EnterWorktree, ExitWorktree]
    when: '!has(args.path) && (!has(args.action) || args.action == "keep")'
    then: allow

  - name: credential-files
    when: files.has_credentials
    then: ask
    reason: It may open a file that holds your credentials
