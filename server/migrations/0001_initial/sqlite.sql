CREATE TABLE onefold_meta (
    name TEXT NOT NULL PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

CREATE TABLE onefold_user (
    id BLOB NOT NULL PRIMARY KEY,
    email TEXT NOT NULL,
    name TEXT,
    roles TEXT NOT NULL,
    disabled INTEGER NOT NULL,
    version INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX onefold_user_email ON onefold_user (email);

CREATE TABLE onefold_tenant (
    id BLOB NOT NULL PRIMARY KEY,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL
) STRICT;

CREATE TABLE onefold_membership (
    id BLOB NOT NULL PRIMARY KEY,
    user_id BLOB NOT NULL REFERENCES onefold_user (id) DEFERRABLE INITIALLY DEFERRED,
    role TEXT NOT NULL,
    tenant_id BLOB NOT NULL REFERENCES onefold_tenant (id) DEFERRABLE INITIALLY DEFERRED,
    version INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX onefold_membership_tenant ON onefold_membership (tenant_id, id);
CREATE UNIQUE INDEX onefold_membership_user ON onefold_membership (user_id, tenant_id);

CREATE TABLE onefold_invitation (
    id BLOB NOT NULL PRIMARY KEY,
    email TEXT NOT NULL,
    role TEXT NOT NULL,
    invited_by BLOB NOT NULL REFERENCES onefold_user (id) DEFERRABLE INITIALLY DEFERRED,
    expires_at TEXT NOT NULL,
    tenant_id BLOB NOT NULL REFERENCES onefold_tenant (id) DEFERRABLE INITIALLY DEFERRED,
    version INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX onefold_invitation_tenant ON onefold_invitation (tenant_id, id);
CREATE UNIQUE INDEX onefold_invitation_email ON onefold_invitation (email, tenant_id);
CREATE INDEX onefold_invitation_inviter ON onefold_invitation (invited_by);

-- Personal tokens, which have a hash, and OAuth grants, which have a client and a resource.
CREATE TABLE onefold_credentials (
    id BLOB NOT NULL PRIMARY KEY,
    kind TEXT NOT NULL,
    user_id BLOB NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    scope TEXT NOT NULL,
    tenant_id BLOB,
    hash BLOB UNIQUE,
    client_id TEXT,
    resource TEXT,
    created_at TEXT NOT NULL,
    expires_at TEXT
) STRICT;
CREATE INDEX onefold_credentials_user_id ON onefold_credentials (user_id);

CREATE TABLE onefold_codes (
    hash BLOB NOT NULL PRIMARY KEY,
    grant_id BLOB NOT NULL REFERENCES onefold_credentials (id) ON DELETE CASCADE,
    redirect_uri TEXT NOT NULL,
    challenge TEXT NOT NULL,
    uses INTEGER NOT NULL
) STRICT;
CREATE INDEX onefold_codes_grant_id ON onefold_codes (grant_id);

CREATE TABLE onefold_refresh_tokens (
    hash BLOB NOT NULL PRIMARY KEY,
    grant_id BLOB NOT NULL REFERENCES onefold_credentials (id) ON DELETE CASCADE,
    retired_at TEXT,
    expires_at TEXT NOT NULL
) STRICT;
CREATE INDEX onefold_refresh_tokens_grant_id ON onefold_refresh_tokens (grant_id);

-- A registration expires only until it has led to a grant.
CREATE TABLE onefold_clients (
    id TEXT NOT NULL PRIMARY KEY,
    secret_hash BLOB,
    name TEXT NOT NULL,
    redirect_uris TEXT NOT NULL,
    expires_at TEXT
) STRICT;
CREATE INDEX onefold_clients_expires_at ON onefold_clients (expires_at);

CREATE TABLE onefold_keys (
    pem TEXT NOT NULL,
    created_at TEXT NOT NULL PRIMARY KEY,
    expires_at TEXT
) STRICT;

CREATE TABLE onefold_passwords (
    user_id BLOB NOT NULL PRIMARY KEY REFERENCES onefold_user (id) ON DELETE CASCADE,
    hash TEXT NOT NULL
) STRICT;

-- Sessions, password links, capability links, and sign-ins under way at an outside provider.
CREATE TABLE onefold_passes (
    hash BLOB NOT NULL PRIMARY KEY,
    kind TEXT NOT NULL,
    user_id BLOB REFERENCES onefold_user (id) ON DELETE CASCADE,
    data TEXT NOT NULL,
    expires_at TEXT NOT NULL
) STRICT;
CREATE INDEX onefold_passes_user_id ON onefold_passes (user_id);

-- Recent tries at a password.
CREATE TABLE onefold_tries (
    name BLOB NOT NULL PRIMARY KEY,
    count INTEGER NOT NULL,
    expires_at TEXT NOT NULL
) STRICT;

CREATE TABLE onefold_audit (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    change_id BLOB NOT NULL,
    at TEXT NOT NULL,
    actor_id BLOB,
    client TEXT,
    surface TEXT NOT NULL,
    operation TEXT NOT NULL,
    irreversible INTEGER NOT NULL,
    entity TEXT NOT NULL,
    record_key TEXT NOT NULL,
    tenant_id BLOB,
    version INTEGER NOT NULL,
    born_at TEXT NOT NULL,
    binned_at TEXT,
    action TEXT NOT NULL,
    fields TEXT NOT NULL,
    before TEXT,
    after TEXT,
    handler TEXT,
    transition TEXT,
    derived INTEGER NOT NULL,
    erased INTEGER NOT NULL
) STRICT;
CREATE INDEX onefold_audit_record ON onefold_audit (entity, record_key, seq);
CREATE INDEX onefold_audit_change ON onefold_audit (change_id);
CREATE INDEX onefold_audit_at ON onefold_audit (at);

CREATE TABLE onefold_idempotency (
    user_id BLOB NOT NULL,
    operation TEXT NOT NULL,
    key TEXT NOT NULL,
    digest BLOB NOT NULL,
    change_id BLOB NOT NULL,
    created_at TEXT NOT NULL,
    answer TEXT NOT NULL,
    witnesses TEXT NOT NULL,
    PRIMARY KEY (user_id, operation, key)
) STRICT;
CREATE INDEX onefold_idempotency_age ON onefold_idempotency (created_at);

-- A file is held by a field of a record or by a run, and then has no expiry. The rest lapse.
CREATE TABLE onefold_files (
    id BLOB NOT NULL PRIMARY KEY,
    user_id BLOB,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    content_type TEXT NOT NULL,
    ready INTEGER NOT NULL,
    used INTEGER NOT NULL DEFAULT FALSE,
    entity TEXT,
    field TEXT,
    record_key TEXT,
    run_id BLOB,
    expires_at TEXT
) STRICT;
CREATE INDEX onefold_files_record ON onefold_files (entity, record_key) WHERE entity IS NOT NULL;
CREATE INDEX onefold_files_held ON onefold_files (entity, field) WHERE entity IS NOT NULL AND expires_at IS NULL;
CREATE INDEX onefold_files_run ON onefold_files (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX onefold_files_unused ON onefold_files (user_id) WHERE NOT used;
CREATE INDEX onefold_files_expiry ON onefold_files (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE onefold_runs (
    id BLOB NOT NULL PRIMARY KEY,
    operation TEXT NOT NULL,
    user_id BLOB NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    tenant_id BLOB,
    client TEXT,
    surface TEXT NOT NULL,
    mandate TEXT NOT NULL,
    arguments TEXT,
    shown_arguments TEXT NOT NULL,
    change_id BLOB NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending',
    due_at TEXT,
    lease BLOB,
    attempts INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    phase TEXT,
    done INTEGER,
    total INTEGER,
    usage TEXT NOT NULL DEFAULT '{}',
    events TEXT NOT NULL DEFAULT '[]',
    outcome TEXT,
    created_at TEXT NOT NULL,
    started_at TEXT,
    updated_at TEXT NOT NULL,
    finished_at TEXT
) STRICT;
CREATE INDEX onefold_runs_due ON onefold_runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX onefold_runs_user ON onefold_runs (user_id, id);
CREATE INDEX onefold_runs_updated ON onefold_runs (updated_at);

-- The writes that an unfinished run has made, by the hash of each step's name.
CREATE TABLE onefold_run_steps (
    run_id BLOB NOT NULL REFERENCES onefold_runs (id) ON DELETE CASCADE,
    name BLOB NOT NULL,
    result TEXT NOT NULL,
    PRIMARY KEY (run_id, name)
) STRICT;
