# For @modelcontextprotocol/server-filesystem. Its reads pass, and its writes are held unless a rule allows them.
version: 1
rules:
  - name: no-secret-files
    server: filesystem
    when: >-
      ((has(args.path) ? [args.path] : []) + (has(args.paths) ? args.paths : [])
      + (has(args.source) ? [args.source] : []) + (has(args.destination) ? [args.destination] : []))
      .exists(path, path.matches(r'(?i)(^|[/\\])(\.env[^/\\]*|\.ssh|\.aws|[^/\\]*\.pem)($|[/\\])'))
    then: deny
    reason: This path holds secrets

  - name: scratch-folder
    server: filesystem
    tool: [write_file, edit_file, create_directory]
    when: under(args.path, "/srv/notes/scratch")  # put a folder of your own here
    then: allow
