CREATE TABLE onefold_meta (
    name text COLLATE "C" NOT NULL PRIMARY KEY,
    value text COLLATE "C" NOT NULL
);

CREATE TABLE onefold_user (
    id uuid NOT NULL PRIMARY KEY,
    email text COLLATE "C" NOT NULL,
    name text COLLATE "C",
    roles text COLLATE "C" NOT NULL,
    disabled boolean NOT NULL,
    version bigint NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL
);
CREATE UNIQUE INDEX onefold_user_email ON onefold_user (email);

CREATE TABLE onefold_tenant (
    id uuid NOT NULL PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL
);

CREATE TABLE onefold_membership (
    id uuid NOT NULL PRIMARY KEY,
    user_id uuid NOT NULL REFERENCES onefold_user (id) DEFERRABLE INITIALLY DEFERRED,
    role text COLLATE "C" NOT NULL,
    tenant_id uuid NOT NULL REFERENCES onefold_tenant (id) DEFERRABLE INITIALLY DEFERRED,
    version bigint NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL
);
CREATE UNIQUE INDEX onefold_membership_tenant ON onefold_membership (tenant_id, id);
CREATE UNIQUE INDEX onefold_membership_user ON onefold_membership (user_id, tenant_id);

CREATE TABLE onefold_invitation (
    id uuid NOT NULL PRIMARY KEY,
    email text COLLATE "C" NOT NULL,
    role text COLLATE "C" NOT NULL,
    invited_by uuid NOT NULL REFERENCES onefold_user (id) DEFERRABLE INITIALLY DEFERRED,
    expires_at timestamptz NOT NULL,
    tenant_id uuid NOT NULL REFERENCES onefold_tenant (id) DEFERRABLE INITIALLY DEFERRED,
    version bigint NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL
);
CREATE UNIQUE INDEX onefold_invitation_tenant ON onefold_invitation (tenant_id, id);
CREATE UNIQUE INDEX onefold_invitation_email ON onefold_invitation (email, tenant_id);
CREATE INDEX onefold_invitation_inviter ON onefold_invitation (invited_by);

-- Personal tokens, which have a hash, and OAuth grants, which have a client and a resource.
CREATE TABLE onefold_credentials (
    id uuid NOT NULL PRIMARY KEY,
    kind text COLLATE "C" NOT NULL,
    user_id uuid NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    tenant_id uuid,
    hash bytea UNIQUE,
    client_id text COLLATE "C",
    resource text COLLATE "C",
    created_at timestamptz NOT NULL,
    expires_at timestamptz
);
CREATE INDEX onefold_credentials_user_id ON onefold_credentials (user_id);

CREATE TABLE onefold_codes (
    hash bytea NOT NULL PRIMARY KEY,
    grant_id uuid NOT NULL REFERENCES onefold_credentials (id) ON DELETE CASCADE,
    redirect_uri text COLLATE "C" NOT NULL,
    challenge text COLLATE "C" NOT NULL,
    uses bigint NOT NULL
);
CREATE INDEX onefold_codes_grant_id ON onefold_codes (grant_id);

CREATE TABLE onefold_refresh_tokens (
    hash bytea NOT NULL PRIMARY KEY,
    grant_id uuid NOT NULL REFERENCES onefold_credentials (id) ON DELETE CASCADE,
    retired_at timestamptz,
    expires_at timestamptz NOT NULL
);
CREATE INDEX onefold_refresh_tokens_grant_id ON onefold_refresh_tokens (grant_id);

-- A registration expires only until it has led to a grant.
CREATE TABLE onefold_clients (
    id text COLLATE "C" NOT NULL PRIMARY KEY,
    secret_hash bytea,
    name text COLLATE "C" NOT NULL,
    redirect_uris text COLLATE "C" NOT NULL,
    expires_at timestamptz
);
CREATE INDEX onefold_clients_expires_at ON onefold_clients (expires_at);

CREATE TABLE onefold_keys (
    pem text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL PRIMARY KEY,
    expires_at timestamptz
);

CREATE TABLE onefold_passwords (
    user_id uuid NOT NULL PRIMARY KEY REFERENCES onefold_user (id) ON DELETE CASCADE,
    hash text COLLATE "C" NOT NULL
);

-- Sessions, password links, capability links, and sign-ins under way at an outside provider.
CREATE TABLE onefold_passes (
    hash bytea NOT NULL PRIMARY KEY,
    kind text COLLATE "C" NOT NULL,
    user_id uuid REFERENCES onefold_user (id) ON DELETE CASCADE,
    data text COLLATE "C" NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX onefold_passes_user_id ON onefold_passes (user_id);

-- Recent tries at a password.
CREATE TABLE onefold_tries (
    name bytea NOT NULL PRIMARY KEY,
    count bigint NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE onefold_audit (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    change_id uuid NOT NULL,
    at timestamptz NOT NULL,
    actor_id uuid,
    client text COLLATE "C",
    surface text COLLATE "C" NOT NULL,
    operation text COLLATE "C" NOT NULL,
    irreversible boolean NOT NULL,
    entity text COLLATE "C" NOT NULL,
    record_key text COLLATE "C" NOT NULL,
    tenant_id uuid,
    version bigint NOT NULL,
    born_at timestamptz NOT NULL,
    binned_at timestamptz,
    action text COLLATE "C" NOT NULL,
    fields text COLLATE "C" NOT NULL,
    before text COLLATE "C",
    after text COLLATE "C",
    handler text COLLATE "C",
    transition text COLLATE "C",
    derived boolean NOT NULL,
    erased boolean NOT NULL
);
CREATE INDEX onefold_audit_record ON onefold_audit (entity, record_key, seq);
CREATE INDEX onefold_audit_change ON onefold_audit (change_id);
CREATE INDEX onefold_audit_at ON onefold_audit (at);

CREATE TABLE onefold_idempotency (
    user_id uuid NOT NULL,
    operation text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    digest bytea NOT NULL,
    change_id uuid NOT NULL,
    created_at timestamptz NOT NULL,
    answer text COLLATE "C" NOT NULL,
    witnesses text COLLATE "C" NOT NULL,
    PRIMARY KEY (user_id, operation, key)
);
CREATE INDEX onefold_idempotency_age ON onefold_idempotency (created_at);

-- A file is held by a field of a record or by a run, and then has no expiry. The rest lapse.
CREATE TABLE onefold_files (
    id uuid NOT NULL PRIMARY KEY,
    user_id uuid,
    name text COLLATE "C" NOT NULL,
    size bigint NOT NULL,
    content_type text COLLATE "C" NOT NULL,
    ready boolean NOT NULL,
    used boolean NOT NULL DEFAULT FALSE,
    entity text COLLATE "C",
    field text COLLATE "C",
    record_key text COLLATE "C",
    run_id uuid,
    expires_at timestamptz
);
CREATE INDEX onefold_files_record ON onefold_files (entity, record_key) WHERE entity IS NOT NULL;
CREATE INDEX onefold_files_held ON onefold_files (entity, field) WHERE entity IS NOT NULL AND expires_at IS NULL;
CREATE INDEX onefold_files_run ON onefold_files (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX onefold_files_unused ON onefold_files (user_id) WHERE NOT used;
CREATE INDEX onefold_files_expiry ON onefold_files (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE onefold_runs (
    id uuid NOT NULL PRIMARY KEY,
    operation text COLLATE "C" NOT NULL,
    user_id uuid NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    tenant_id uuid,
    client text COLLATE "C",
    surface text COLLATE "C" NOT NULL,
    mandate text COLLATE "C" NOT NULL,
    arguments text COLLATE "C",
    shown_arguments text COLLATE "C" NOT NULL,
    change_id uuid NOT NULL,
    status text COLLATE "C" NOT NULL DEFAULT 'pending',
    due_at timestamptz,
    lease uuid,
    attempts bigint NOT NULL DEFAULT 0,
    failures bigint NOT NULL DEFAULT 0,
    crashes bigint NOT NULL DEFAULT 0,
    phase text COLLATE "C",
    done bigint,
    total bigint,
    usage text COLLATE "C" NOT NULL DEFAULT '{}',
    events text COLLATE "C" NOT NULL DEFAULT '[]',
    outcome text COLLATE "C",
    created_at timestamptz NOT NULL,
    started_at timestamptz,
    updated_at timestamptz NOT NULL,
    finished_at timestamptz
);
CREATE INDEX onefold_runs_due ON onefold_runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX onefold_runs_user ON onefold_runs (user_id, id);
CREATE INDEX onefold_runs_updated ON onefold_runs (updated_at);

-- The writes that an unfinished run has made, by the hash of each step's name.
CREATE TABLE onefold_run_steps (
    run_id uuid NOT NULL REFERENCES onefold_runs (id) ON DELETE CASCADE,
    name bytea NOT NULL,
    result text COLLATE "C" NOT NULL,
    PRIMARY KEY (run_id, name)
);
