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

CREATE TABLE onefold_tokens (
    id BLOB NOT NULL PRIMARY KEY,
    user_id BLOB NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    hash BLOB NOT NULL,
    name TEXT NOT NULL,
    scope TEXT NOT NULL,
    created_at TEXT NOT NULL,
    expires_at TEXT
) STRICT;
CREATE UNIQUE INDEX onefold_tokens_hash ON onefold_tokens (hash);
CREATE INDEX onefold_tokens_user ON onefold_tokens (user_id);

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
