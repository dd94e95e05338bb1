"""The schema. A test checks that the migrations produce exactly this.

Text from agents and servers is kept as bytes: JSON columns rewrite it, and PostgreSQL's TEXT refuses NUL.
Times are seconds since the epoch.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    false,
    text,
)

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


def _partial_index(where: str, *columns: str) -> Index:
    """Most rows need no place in these."""
    return Index(None, *columns, sqlite_where=text(where), postgresql_where=text(where))


# One row. Changing it, or anything that its `version` stands for, takes the controls lock exclusively.
controls = Table(
    "controls",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("version", BigInteger, nullable=False),
    Column("policy", ForeignKey("policies.version")),
    Column("policy_problem", String),
    Column("paused_by", String),
    Column("gate_revision", BigInteger, nullable=False),
    Column("is_governed", Boolean, nullable=False, server_default=false()),
    CheckConstraint("id = 1", name="one_row"),
)

# One row: the head of the log's tree. Only the sequencer locks it.
head = Table(
    "head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),  # SQLite's last serial number; PostgreSQL has a sequence
    Column("inbox_revision", BigInteger, nullable=False, server_default="0"),  # moves with what people see
    Column("log_size", BigInteger, nullable=False),
    Column("peaks", LargeBinary),
    Column("checkpoint", String),  # the last that was signed
    Column("expired_through", BigInteger, nullable=False, server_default="-1"),  # an entry's index
    CheckConstraint("id = 1", name="one_row"),
)

# The events of one transaction, until the sequencer has made entries of them.
events = Table(
    "events",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("body", LargeBinary, nullable=False),
)

policies = Table(
    "policies",
    metadata,
    Column("version", String, primary_key=True),
    Column("text", LargeBinary, nullable=False),
)

# Triggers refuse to change or delete an entry.
entries = Table(
    "entries",
    metadata,
    Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("request_id", String, index=True),
    Column("line", LargeBinary, nullable=False),
    Column("hashes", LargeBinary),  # of the leaf, and of each subtree that it completes
    # Copied from the line, for searches.
    Column("time", Double),
    Column("event", String),
    Column("actor", String),
    Column("agent", String),
    Column("tool", String),
    Column("principal", String, index=True),
    _partial_index("event = 'read.passed'", "time"),
)

log_keys = Table(
    "log_keys",
    metadata,
    Column("key", String, primary_key=True),
    Column("secret", LargeBinary),  # unless it is in a file, or the key is retired
    Column("position", BigInteger, nullable=False),  # of the entry that names it
)

contents = Table(
    "contents",
    metadata,
    Column("digest", String, primary_key=True),
    Column("salt", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("erased_by", BigInteger),  # the entry that tells of it; the salt and the body are then empty
)

principals = Table(
    "principals",
    metadata,
    Column("name", String, primary_key=True),
    Column("folded_name", String, nullable=False, unique=True),
    Column("role", String, nullable=False),
    Column("email", String),
    Column("slack_id", String),
    Column("subject", String),  # a digest of who they are to the sign-in provider
    Column("works_for", String),  # an agent's person
    Column("removed_at", Double),  # the name stays taken, since the log knows them by it
    Column("removed_by", String),
    Column("issued_by", String),
    Column("issued_at", Double),
    Column("hands", String),
    Column("is_reset", Boolean, nullable=False, server_default=false()),
    Column("confirmed_by", String),
    Column("email_by", String),
    Column("slack_by", String),
    Column("created_at", Double, nullable=False),
)

memberships = Table(
    "memberships",
    metadata,
    Column("principal", ForeignKey("principals.name"), primary_key=True),
    Column("group_key", String, primary_key=True),
)

tokens = Table(
    "tokens",
    metadata,
    Column("hash", String, primary_key=True),
    Column("principal", ForeignKey("principals.name"), nullable=False),
    Column("created_by", String, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    Column("servers", String),  # globs, parted by spaces
)

# One-time links, and the browser sessions that they become.
sign_ins = Table(
    "sign_ins",
    metadata,
    Column("hash", String, primary_key=True),
    Column("person", String, nullable=False),
    Column("key_hash", String),  # a session has a key; a link has none
    Column("token", String),  # the hash of the token that it came from, and ends with
    Column("lifetime", Double),  # of the session that a link becomes
    Column("expires_at", Double, nullable=False),
    Column("method", String),
    Column("credential_id", String),
    Column("made_by", String),
    Column("browser", String),
    Column("created_at", Double),
)

# The fields of these two are in `sayso.store.passkeys` and `sayso.store.ceremonies`.
passkeys = Table(
    "passkeys",
    metadata,
    Column("id", String, primary_key=True),
    Column("person", String, nullable=False),
    Column("credential_id", String, nullable=False, unique=True),
    Column("public_key", String, nullable=False),
    Column("site", String, nullable=False),
    Column("label", String, nullable=False),
    Column("sign_count", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("removed_at", Double),
)

ceremonies = Table(
    "ceremonies",
    metadata,
    Column("hash", String, primary_key=True),
    Column("purpose", String, nullable=False),
    Column("person", String),
    Column("code_hash", String),
    Column("tries", Integer, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

definitions = Table(
    "definitions",
    metadata,
    Column("digest", String, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

tools = Table(
    "tools",
    metadata,
    Column("agent", String, primary_key=True),
    Column("server", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("definition", ForeignKey("definitions.digest"), nullable=False),
    Column("baseline", ForeignKey("definitions.digest")),  # what a change is shown against
    Column("is_read", Boolean, nullable=False),
    Column("change", String),
    Column("accepted", String),  # the definition that was first listed or last accepted
    Column("known_as", String),  # the known servers that its server has said it is, parted by spaces
    Column("server_label", String, nullable=False),
)

servers = Table(
    "servers",
    metadata,
    Column("agent", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("has_listed", Boolean, nullable=False),
)

relays = Table(
    "relays",
    metadata,
    Column("id", String, primary_key=True),
    Column("agent", String, nullable=False),
    Column("server", String, nullable=False),
    Column("server_fingerprint", String, nullable=False),
    Column("server_label", String, nullable=False),
    Column("presence", String, nullable=False),
    Column("lease_until", Double, nullable=False),  # once it is gone or closed, since when
    Column("has_listed", Boolean, nullable=False),
    Column("is_pooled", Boolean),
    Column("reads_batch", BigInteger, nullable=False),
    Column("challenged", BigInteger, nullable=False, server_default="0"),  # the number of its last challenge
    Column("answered", BigInteger, nullable=False, server_default="0"),  # and of the last that it answered
    Index(None, "presence", "lease_until"),
)

# A call that waits to hear whether another relay lives.
challenges = Table(
    "challenges",
    metadata,
    Column("caller", String, primary_key=True),
    Column("relay_id", String, primary_key=True),
    Column("number", BigInteger, nullable=False),
    Column("made_at", Double, nullable=False),
)

# The fields are those of `sayso.core.request.Request`.
requests = Table(
    "requests",
    metadata,
    Column("id", String, primary_key=True),
    Column("kind", String, nullable=False, server_default="call"),
    Column("number", BigInteger, nullable=False, unique=True),
    Column("revision", BigInteger, nullable=False),
    Column("agent", String, nullable=False),
    Column("server", String, nullable=False),
    Column("server_fingerprint", String, nullable=False),
    Column("server_label", String, nullable=False),
    Column("tool", String, nullable=False),
    Column("definition", ForeignKey("definitions.digest"), nullable=False),
    Column("digest", String, nullable=False),
    Column("fingerprint", String, nullable=False),
    Column("first_round", String, nullable=False),
    Column("likeness", String, nullable=False),
    Column("authority", String, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("expires_at", Double, nullable=False),
    Column("original_arguments", String, nullable=False, index=True),
    Column("arguments", String, nullable=False),
    Column("input", String),
    Column("comment", String),
    Column("result", String),
    Column("status", String, nullable=False),
    Column("reason", String, nullable=False),
    Column("rules", LargeBinary, nullable=False),
    Column("quorum", LargeBinary, nullable=False),
    Column("routing", LargeBinary),
    Column("grant_id", String),
    Column("needs_a_person", Boolean, nullable=False),
    Column("judgement", LargeBinary),
    Column("preview_state", String),
    Column("preview_due", Double),
    Column("looks", String),
    Column("preview", String),
    Column("preview_facts", String),
    Column("bound_to", String),
    Column("seen_before_edit", String),
    Column("requester", String),
    Column("edited_by", String),
    Column("decided_by", String),
    Column("abandoned_by", String),
    Column("remind_at", Double),
    Column("escalate_at", Double),
    Column("escalated_at", Double),
    Column("decided_at", Double),
    Column("ended_at", Double),
    Column("relay_id", ForeignKey("relays.id")),
    Column("idempotency_key", String),
    Column("webhook_url", String),
    Column("collected_at", Double),
    Column("question", LargeBinary),
    Column("continues", ForeignKey("requests.id")),
    Column("asked_again_as", ForeignKey("requests.id")),
    Column("replaces", ForeignKey("requests.id")),
    Column("turn", BigInteger),
    Column("findings", String),  # a digest in `definitions`
    Column("ticket", String),
    Column("undoes", String),
    Column("session", String),
    _partial_index("status = 'pending'", "status", "agent", "session", "number"),
    _partial_index("undoes IS NOT NULL", "undoes"),
    Index(None, "status", "expires_at"),
    Index(None, "status", "agent"),
    Index(None, "first_round", "number"),
    Index(None, "relay_id", "status"),
    _partial_index("status = 'unknown'", "likeness"),
    Index(None, "likeness", "number"),
    # Without the status as a column too, SQLite would rather read every pending request by another index.
    _partial_index("status = 'pending' AND remind_at IS NOT NULL", "status", "remind_at"),
    _partial_index("status = 'pending' AND escalate_at IS NOT NULL", "status", "escalate_at"),
    _partial_index("status = 'pending' AND preview_state = 'wanted'", "status", "preview_due"),
    _partial_index("asked_again_as IS NOT NULL", "asked_again_as"),
    Index(None, "agent", "idempotency_key", unique=True),
    CheckConstraint("status <> 'running' OR turn IS NOT NULL", name="runs_only_if_approved"),
)

# Its primary key lets a request be claimed only once, whatever the code above it does.
claims = Table(
    "claims",
    metadata,
    Column("request_id", ForeignKey("requests.id"), primary_key=True),
    Column("relay_id", String, nullable=False),
)

# Requests that went wrong, until someone has seen that.
alerts = Table(
    "alerts",
    metadata,
    Column("request_id", ForeignKey("requests.id"), primary_key=True),
)

# The previews that retention has yet to remove.
previews = Table(
    "previews",
    metadata,
    Column("digest", String, primary_key=True),  # in `contents`
    Column("request_id", ForeignKey("requests.id"), nullable=False, index=True),
    Column("made_at", Double, nullable=False, index=True),
    # Digests of its targets, while the request is open. They have no salt, so no receipt holds them.
    Column("baseline", LargeBinary),
)

# What a write of `sayso db` keeps for its undo.
kept_rows = Table(
    "kept_rows",
    metadata,
    Column("request_id", ForeignKey("requests.id"), primary_key=True),
    Column("made_at", Double, nullable=False, index=True),
    Column("findings", String, nullable=False),  # a digest in `definitions`
    Column("body", LargeBinary, nullable=False),
)

# The fields are those of `sayso.store.runs.Run`.
runs = Table(
    "runs",
    metadata,
    Column("request_id", ForeignKey("requests.id"), primary_key=True),
    Column("started_at", Double, nullable=False),
    Column("session", String, index=True),
    Column("spans", LargeBinary, nullable=False),
    Column("is_reported", Boolean, nullable=False),
    Column("changes", String),
    Column("undone_by", String),
)

# Edits that people are looking at, and have not approved.
drafts = Table(
    "drafts",
    metadata,
    Column("request_id", ForeignKey("requests.id"), primary_key=True),
    Column("person", String, primary_key=True),
    Column("stamp", String, nullable=False),
    Column("arguments", String, nullable=False),  # a digest in `contents`
    Column("looks", LargeBinary, nullable=False),
    Column("preview", LargeBinary),
)

# Whom a request concerns, besides those who see every request.
audiences = Table(
    "audiences",
    metadata,
    Column("request_id", ForeignKey("requests.id"), primary_key=True),
    Column("member", String, primary_key=True),
)

waiters = Table(
    "waiters",
    metadata,
    Column("relay_id", ForeignKey("relays.id"), primary_key=True),
    Column("key", String, primary_key=True),
    Column("request_id", ForeignKey("requests.id"), nullable=False, index=True),
    Column("answered", Boolean, nullable=False),
    # Its agent has gone on through another relay, so an answer to this waiter may reach nobody.
    Column("is_superseded", Boolean, nullable=False, server_default=false()),
    _partial_index("NOT answered", "relay_id"),
)

# Approvals of a request's call as it stands. An edit deletes them.
votes = Table(
    "votes",
    metadata,
    Column("request_id", ForeignKey("requests.id"), primary_key=True),
    Column("person", String, primary_key=True),
    Column("revision", BigInteger, nullable=False),  # their order
    Column("is_signed", Boolean, nullable=False, server_default=false()),
    Column("is_provisional", Boolean, nullable=False, server_default=false()),
)

grants = Table(
    "grants",
    metadata,
    Column("id", String, primary_key=True),
    Column("agent", String, nullable=False),
    Column("server", String, nullable=False),
    Column("server_fingerprint", String, nullable=False),
    Column("tool", String, nullable=False),
    Column("definition", ForeignKey("definitions.digest"), nullable=False),
    Column("bounds", String, nullable=False),  # a digest in `contents`
    Column("uses", Integer),
    Column("granted_by", String, nullable=False),
    Column("request_id", String),  # with whose approval it was given
    Column("revoked_by", String),
    Column("is_signed", Boolean, nullable=False, server_default=false()),
    Column("expires_at", Double, nullable=False, index=True),
)

# A budget or a grant: the sum of its shares that were taken after `since`.
accounts = Table(
    "accounts",
    metadata,
    Column("name", String, primary_key=True),
    Column("total", String, nullable=False),
    Column("since", Double, nullable=False),
)

# What a request took from an account.
shares = Table(
    "shares",
    metadata,
    Column("request_id", ForeignKey("requests.id"), primary_key=True),
    Column("account", String, primary_key=True),
    Column("amount", String, nullable=False),  # a decimal, which SQLite would round
    Column("taken_at", Double, nullable=False),
    Index(None, "account", "taken_at"),
)

# Notices that have yet to be delivered. A row is written with the change that it tells of.
outbox = Table(
    "outbox",
    metadata,
    Column("id", String, primary_key=True),
    Column("request_id", ForeignKey("requests.id"), index=True),
    Column("kind", String, nullable=False, server_default="ended"),
    Column("channel", String),  # none until it has been dealt out to the channels
    Column("recipient", String),
    Column("attempts", Integer, nullable=False),
    Column("failure", String),
    Column("message", LargeBinary),  # of a letter to one person
    Column("due_at", Double, nullable=False, index=True),
)

# Messages that are kept up to date with their request.
posts = Table(
    "posts",
    metadata,
    Column("request_id", ForeignKey("requests.id"), primary_key=True),
    Column("channel", String, primary_key=True),
    Column("handle", String, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

# Recurring work that one node does for all.
chores = Table(
    "chores",
    metadata,
    Column("id", String, primary_key=True),
    Column("due_at", Double, nullable=False),
)

# The index of the history's search. `sayso.store.search_index` explains it.
search_terms = Table(
    "search_terms",
    metadata,
    Column("block", BigInteger, primary_key=True),
    Column("term", BigInteger, primary_key=True),
    Column("bits", LargeBinary, nullable=False),
)

# Changes of requests that are not in the index yet.
search_queue = Table(
    "search_queue",
    metadata,
    Column("number", BigInteger, primary_key=True),
    Column("revision", BigInteger, primary_key=True),
    sqlite_with_rowid=False,  # Every write adds to it, and this way changes one page and not two.
)

# The agents and servers of the indexed requests, for each audience that has seen one.
search_sources = Table(
    "search_sources",
    metadata,
    Column("member", String, primary_key=True),
    Column("agent", String, primary_key=True),
    Column("server", String, primary_key=True),
)

# One row. Whoever changes the index raises its version first, and so has it to themselves.
search_state = Table(
    "search_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("version", BigInteger, nullable=False),
    CheckConstraint("id = 1", name="one_row"),
)
