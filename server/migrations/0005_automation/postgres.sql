-- Runs that one large change has set off wait for all others. `repeats` is the first run of a chain that has come round.
ALTER TABLE onefold_runs ADD is_bulk boolean NOT NULL DEFAULT FALSE;
ALTER TABLE onefold_runs ADD repeats uuid;
ALTER TABLE onefold_runs ADD traceparent text COLLATE "C";
CREATE INDEX onefold_runs_next ON onefold_runs (is_bulk, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX onefold_runs_repeats ON onefold_runs (repeats) WHERE repeats IS NOT NULL;

ALTER TABLE onefold_proposals ADD is_noticed boolean NOT NULL DEFAULT FALSE;

CREATE TABLE onefold_schedules (
    operation text COLLATE "C" NOT NULL PRIMARY KEY,
    times text COLLATE "C" NOT NULL,
    next_at timestamptz NOT NULL,
    last_at timestamptz
);

-- `start` is the number of the last audit entry before it. `paused` says why it is.
CREATE TABLE onefold_webhooks (
    id uuid NOT NULL PRIMARY KEY,
    user_id uuid NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    tenant_id uuid REFERENCES onefold_tenant (id) ON DELETE CASCADE,
    by_admin boolean NOT NULL,
    mandate text COLLATE "C" NOT NULL,
    url text COLLATE "C" NOT NULL,
    terms text COLLATE "C" NOT NULL,
    start bigint NOT NULL,
    paused text COLLATE "C",
    quiet_until timestamptz,
    created_at timestamptz NOT NULL
);
CREATE INDEX onefold_webhooks_user ON onefold_webhooks (user_id);
CREATE INDEX onefold_webhooks_tenant ON onefold_webhooks (tenant_id);

-- Of those that wait in one lane, only the first has a `due_at`.
CREATE TABLE onefold_deliveries (
    id uuid NOT NULL PRIMARY KEY,
    destination uuid NOT NULL,
    lane text COLLATE "C" NOT NULL,
    place bigint NOT NULL,
    subject text COLLATE "C" NOT NULL,
    about text COLLATE "C" NOT NULL,
    content text COLLATE "C",
    status text COLLATE "C" NOT NULL DEFAULT 'pending',
    due_at timestamptz,
    lease uuid,
    failures bigint NOT NULL DEFAULT 0,
    attempts text COLLATE "C" NOT NULL DEFAULT '[]',
    created_at timestamptz NOT NULL,
    ended_at timestamptz
);
CREATE INDEX onefold_deliveries_due ON onefold_deliveries (destination, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX onefold_deliveries_waiting ON onefold_deliveries (destination, lane, place) WHERE status = 'pending';
CREATE INDEX onefold_deliveries_newest ON onefold_deliveries (destination, id);
CREATE INDEX onefold_deliveries_lane ON onefold_deliveries (lane);

-- The key of a second factor is derived from `salt`. `step` is the last half minute whose code was used.
CREATE TABLE onefold_factors (
    user_id uuid NOT NULL PRIMARY KEY REFERENCES onefold_user (id) ON DELETE CASCADE,
    salt text COLLATE "C" NOT NULL,
    step bigint NOT NULL
);

CREATE TABLE onefold_recovery_codes (
    user_id uuid NOT NULL REFERENCES onefold_factors (user_id) ON DELETE CASCADE,
    hash bytea NOT NULL,
    PRIMARY KEY (user_id, hash)
);

-- Whether a grant's client must show a signed assertion at the token endpoint.
ALTER TABLE onefold_credentials ADD client_signs boolean NOT NULL DEFAULT FALSE;

CREATE TABLE onefold_subjects (
    issuer text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    user_id uuid NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    PRIMARY KEY (issuer, subject),
    UNIQUE (user_id, issuer)
);

CREATE TABLE onefold_views (
    user_id uuid NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    entity text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    query text COLLATE "C" NOT NULL,
    PRIMARY KEY (user_id, entity, name)
);

-- The latest change that has reversed each change. That one may have been undone in turn.
CREATE TABLE onefold_undone (
    change_id uuid NOT NULL PRIMARY KEY,
    undone_by uuid NOT NULL,
    at timestamptz NOT NULL
);
