# Proven reads pass, and all else is held. `sayso db` needs only the rules.
# The entries are for three other servers: keep the one that you use.
version: 1
servers:
  postgres:  # @modelcontextprotocol/server-postgres
    sql: {tool: query, argument: sql, dialect: postgres}
  dbhub:  # @bytebase/dbhub; set the dialect to that of its database
    sql: {tool: execute_sql, argument: sql, dialect: postgres}
  sqlite:  # mcp-server-sqlite
    sql: {tool: [read_query, write_query, create_table], argument: query, dialect: sqlite}

rules:
  # A condition on `sql` also applies to text that Sayso does not fully understand.
  - name: no-drops
    when: '"drop" in sql.kinds || "truncate" in sql.kinds'
    then: deny
    reason: Ask a person to drop or empty a table

  - name: no-changes-to-every-row
    when: sql.lacks_where
    then: deny
    reason: Give every UPDATE and DELETE a WHERE that picks its rows

  # This server has no hints at all.
  - name: sqlite-table-list
    server: sqlite
    tool: list_tables
    then: allow
