# For @playwright/mcp. Looking at a page passes, and acting on one is held.
version: 1
rules:
  # Several tools that the server marks read-only save to the file that `filename` names.
  - name: saving-a-file
    server: playwright
    when: has(args.filename)
    then: ask
    reason: It writes a file

  - name: moving-around-a-local-site
    server: playwright
    tool: browser_navigate
    when: args.url.matches(r'^http://(localhost|127\.0\.0\.1):3000(/|$)')  # put your own site here
    then: allow
