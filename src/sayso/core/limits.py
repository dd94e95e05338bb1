"""Every bound on size, count and time. docs/limits.md explains them to users."""

MIB = 1024 * 1024
MINUTE = 60
HOUR = 60 * MINUTE

# Sizes
MESSAGE_BYTES = 64 * MIB
MESSAGE_DEPTH = 200  # the parser's own bound
ARGUMENTS_BYTES = 16 * MIB
ARGUMENTS_DEPTH = 64
# A message travels to the service inside a JSON string, where escaping can double it.
AGENT_BODY_BYTES = 2 * MESSAGE_BYTES + 8 * MIB
PERSON_BODY_BYTES = 4 * ARGUMENTS_BYTES
SETTINGS_BYTES = 2 * MIB
EXPORT_LINE_BYTES = 8 * MESSAGE_BYTES
LOOK_BYTES = 4 * MIB
SQL_CHARS = 2_000_000  # of one call of `sayso db`
RESULT_BYTES = MIB
KEPT_BYTES = 48 * MIB  # of one write's old and new rows, compressed
NAME_CHARS = 64
TOOL_NAME_CHARS = 512
COMMENT_CHARS = 10_000
NOTICE_CALL_BYTES = 100_000
MAIL_DETAILS_CHARS = 50_000
SLACK_DETAILS_CHARS = 2_500

# Counts
PENDING_PER_AGENT = 2_000
TOOL_PAGES = 200
TOOLS_PER_SERVER = 10_000
READS_PER_BATCH = 2_000
UPSTREAMS = 256
UPSTREAMS_PER_KEY = 32
RULES = 10_000
INNER_CALLS = 100  # of one call of a meta-tool
REQUESTS_PER_SECOND = 500  # of one key on one node, unless config.yaml sets `rate_limit`
DATABASE_CONNECTIONS = 10  # of one node, which has one more to listen on
REMOTE_REQUESTS = 256  # at one remote server at once; more wait their turn
RESULT_ROWS = 1_000
TRACKED_ROWS = 250_000  # that `sayso db` tells apart, and keeps for an undo
DATABASE_SESSIONS = 8  # of one `sayso db`
LARGEST_QUORUM = 20
SCHEMA_STEPS = 500_000
# Past these the relay stops reading from its client until it has caught up.
BACKLOG_CALLS = 20_000
BACKLOG_BYTES = 4 * MIB

# Seconds
PENDING_LIFETIME = 24 * HOUR
LONGEST_LIFETIME = 30 * 24 * HOUR  # of a request or a grant
LONGEST_WINDOW = 366 * 24 * HOUR
GRANT_LIFETIME = HOUR
APPROVAL_LIFETIME = HOUR
REJECTION_MEMORY = 10 * MINUTE
DEFAULT_WAIT = 50
HOOK_GRACE = 8  # after its wait, before a hook blocks whatever it is doing
LONGEST_WAIT = 7 * 24 * HOUR
RUN_GRACE = 1
READ_LAG = 1  # how far the log may be behind the reads that the service judged
CLOSING_GRACE = 5
PROGRESS_INTERVAL = 5
LEASE = 30
POLL = 8
RECONNECT_GRACE = 2
CHALLENGE = 2  # for a relay to show that it lives
GONE_RELAY_MEMORY = 24 * HOUR
OUTAGE = 10
DATABASE_WAIT = 5  # for a connection or a lock
DATABASE_STALL = 10
BURST = 10  # a key can save up this much of its rate
WEBHOOK_TIMEOUT = 15
WEBHOOK_RETRIES = (5, MINUTE, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 5 * HOUR, 10 * HOUR, 10 * HOUR)
NOTICE_TIMEOUT = 15
NOTICE_LEASE = 30
NOTICE_TEST_TIME = 8
LONGEST_NOTICE_PAUSE = 5 * MINUTE
REMOTE_CONNECT = 10
REMOTE_SILENCE = 15 * MINUTE
LOGIN_TIME = 5 * MINUTE
STATEMENT_TIME = MINUTE
LOCK_WAIT = 5
UNDO_WINDOW = 7 * 24 * HOUR
CATALOGUE_LIFETIME = 10
LOOK_TIME = 8
PREVIEW_TIME = 10
PREVIEW_PATIENCE = 6  # how long the answer to an edit waits for its preview
REPEAT_MEMORY = 24 * HOUR
LISTING_TIMEOUT = 30
LISTING_LIFETIME = MINUTE
SIGN_IN_LINK_LIFETIME = 10 * MINUTE
SENT_LINK_LIFETIME = 24 * HOUR
SESSION_LIFETIME = 30 * 24 * HOUR
PROVIDER_SESSION_LIFETIME = 12 * HOUR  # so that groups are read from the provider again
LONGEST_TOKEN_LIFETIME = 3660 * 24 * HOUR
BROWSER_PAUSE = 30 * MINUTE
NEW_TOKEN_NOTICE = 24 * HOUR
CHECKPOINT_INTERVAL = MINUTE
RETENTION = 30 * 24 * HOUR
LONGEST_RETENTION = 36_600 * 24 * HOUR
UPSTREAM_IDLE = 10 * MINUTE
TASK_POLL = 1
TASK_PATIENCE = 10 * MINUTE  # a task that has not been polled for so long no longer counts as waiting
IDLE_EXIT = 4 * HOUR
