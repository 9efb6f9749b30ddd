-- Runs that one large change has set off wait for all others. `repeats` is the first run of a chain that has come round.
ALTER TABLE onefold_runs ADD is_bulk INTEGER NOT NULL DEFAULT FALSE;
ALTER TABLE onefold_runs ADD repeats BLOB;
ALTER TABLE onefold_runs ADD traceparent TEXT;
CREATE INDEX onefold_runs_next ON onefold_runs (is_bulk, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX onefold_runs_repeats ON onefold_runs (repeats) WHERE repeats IS NOT NULL;

ALTER TABLE onefold_proposals ADD is_noticed INTEGER NOT NULL DEFAULT FALSE;

CREATE TABLE onefold_schedules (
    operation TEXT NOT NULL PRIMARY KEY,
    times TEXT NOT NULL,
    next_at TEXT NOT NULL,
    last_at TEXT
) STRICT;

-- `start` is the number of the last audit entry before it. `paused` says why it is.
CREATE TABLE onefold_webhooks (
    id BLOB NOT NULL PRIMARY KEY,
    user_id BLOB NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    tenant_id BLOB REFERENCES onefold_tenant (id) ON DELETE CASCADE,
    by_admin INTEGER NOT NULL,
    mandate TEXT NOT NULL,
    url TEXT NOT NULL,
    terms TEXT NOT NULL,
    start INTEGER NOT NULL,
    paused TEXT,
    quiet_until TEXT,
    created_at TEXT NOT NULL
) STRICT;
CREATE INDEX onefold_webhooks_user ON onefold_webhooks (user_id);
CREATE INDEX onefold_webhooks_tenant ON onefold_webhooks (tenant_id);

-- Of those that wait in one lane, only the first has a `due_at`.
CREATE TABLE onefold_deliveries (
    id BLOB NOT NULL PRIMARY KEY,
    destination BLOB NOT NULL,
    lane TEXT NOT NULL,
    place INTEGER NOT NULL,
    subject TEXT NOT NULL,
    about TEXT NOT NULL,
    content TEXT,
    status TEXT NOT NULL DEFAULT 'pending',
    due_at TEXT,
    lease BLOB,
    failures INTEGER NOT NULL DEFAULT 0,
    attempts TEXT NOT NULL DEFAULT '[]',
    created_at TEXT NOT NULL,
    ended_at TEXT
) STRICT;
CREATE INDEX onefold_deliveries_due ON onefold_deliveries (destination, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX onefold_deliveries_waiting ON onefold_deliveries (destination, lane, place) WHERE status = 'pending';
CREATE INDEX onefold_deliveries_newest ON onefold_deliveries (destination, id);
CREATE INDEX onefold_deliveries_lane ON onefold_deliveries (lane);

-- The key of a second factor is derived from `salt`. `step` is the last half minute whose code was used.
CREATE TABLE onefold_factors (
    user_id BLOB NOT NULL PRIMARY KEY REFERENCES onefold_user (id) ON DELETE CASCADE,
    salt TEXT NOT NULL,
    step INTEGER NOT NULL
) STRICT;

CREATE TABLE onefold_recovery_codes (
    user_id BLOB NOT NULL REFERENCES onefold_factors (user_id) ON DELETE CASCADE,
    hash BLOB NOT NULL,
    PRIMARY KEY (user_id, hash)
) STRICT;

-- Whether a grant's client must show a signed assertion at the token endpoint.
ALTER TABLE onefold_credentials ADD client_signs INTEGER NOT NULL DEFAULT 0;

CREATE TABLE onefold_subjects (
    issuer TEXT NOT NULL,
    subject TEXT NOT NULL,
    user_id BLOB NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    PRIMARY KEY (issuer, subject),
    UNIQUE (user_id, issuer)
) STRICT;

CREATE TABLE onefold_views (
    user_id BLOB NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    entity TEXT NOT NULL,
    name TEXT NOT NULL,
    query TEXT NOT NULL,
    PRIMARY KEY (user_id, entity, name)
) STRICT;

-- The latest change that has reversed each change. That one may have been undone in turn.
CREATE TABLE onefold_undone (
    change_id BLOB NOT NULL PRIMARY KEY,
    undone_by BLOB NOT NULL,
    at TEXT NOT NULL
) STRICT;
