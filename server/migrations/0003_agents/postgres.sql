-- A grant for /mcp is an agent's. The budget binds any credential that a model uses.
ALTER TABLE onefold_credentials ADD COLUMN is_agent boolean NOT NULL DEFAULT FALSE;
ALTER TABLE onefold_credentials ADD COLUMN write_budget bigint NOT NULL DEFAULT 200;
ALTER TABLE onefold_credentials ADD COLUMN delete_budget bigint NOT NULL DEFAULT 25;
UPDATE onefold_credentials SET is_agent = TRUE WHERE resource LIKE '%/mcp';

-- `approval` is the proposal and its approvers, as JSON.
ALTER TABLE onefold_audit ADD COLUMN is_agent boolean NOT NULL DEFAULT FALSE;
ALTER TABLE onefold_audit ADD COLUMN approval text COLLATE "C";

CREATE TABLE onefold_proposals (
    id uuid NOT NULL PRIMARY KEY,
    user_id uuid NOT NULL REFERENCES onefold_user (id) ON DELETE CASCADE,
    credential_id uuid NOT NULL,
    -- A digest of the call, by which a repeat finds it.
    call_key bytea NOT NULL,
    -- Whether others than its own user may be asked, and the one tenant that it touches.
    is_shared boolean NOT NULL,
    tenant_id uuid,
    -- As JSON: who asks and why it waits; what to run, until it has ended; and what it would do.
    terms text COLLATE "C" NOT NULL,
    request text COLLATE "C",
    plan text COLLATE "C",
    file_id uuid,
    run_id uuid,
    status text COLLATE "C" NOT NULL DEFAULT 'pending',
    approvers text COLLATE "C" NOT NULL DEFAULT '[]',
    rejected_by uuid,
    reason text COLLATE "C",
    change_id uuid,
    result text COLLATE "C",
    witnesses text COLLATE "C",
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    -- Set once it is approved, where that and the commit are two transactions.
    started_at timestamptz,
    ended_at timestamptz
);
CREATE INDEX onefold_proposals_user ON onefold_proposals (user_id, id);
CREATE INDEX onefold_proposals_call ON onefold_proposals (call_key);
CREATE INDEX onefold_proposals_pending ON onefold_proposals (id) WHERE status = 'pending';
CREATE INDEX onefold_proposals_run ON onefold_proposals (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX onefold_proposals_change ON onefold_proposals (change_id) WHERE change_id IS NOT NULL;

-- What an agent has written in each minute since 1970.
CREATE TABLE onefold_agent_writes (
    credential_id uuid NOT NULL,
    minute bigint NOT NULL,
    writes bigint NOT NULL,
    deletes bigint NOT NULL,
    PRIMARY KEY (credential_id, minute)
);

-- Until when an agent counts as having read untrusted text.
CREATE TABLE onefold_untrusted_reads (
    credential_id uuid NOT NULL PRIMARY KEY,
    expires_at timestamptz NOT NULL
);
