-- When all of a user's access was last ended, in microseconds. Disabling a user ends it.
ALTER TABLE onefold_user ADD COLUMN revoked_at bigint NOT NULL DEFAULT 0;
UPDATE onefold_user SET revoked_at = 1 WHERE disabled;
UPDATE onefold_invitation SET expires_at = created_at WHERE invited_by IN (SELECT id FROM onefold_user WHERE disabled);
DELETE FROM onefold_passwords WHERE user_id IN (SELECT id FROM onefold_user WHERE disabled);
DELETE FROM onefold_codes WHERE grant_id IN (
    SELECT c.id FROM onefold_credentials c JOIN onefold_user u ON u.id = c.user_id WHERE u.disabled);
DELETE FROM onefold_refresh_tokens WHERE grant_id IN (
    SELECT c.id FROM onefold_credentials c JOIN onefold_user u ON u.id = c.user_id WHERE u.disabled);
DELETE FROM onefold_credentials WHERE user_id IN (SELECT id FROM onefold_user WHERE disabled);

-- The public half, as a JWK, since the pem is encrypted.
ALTER TABLE onefold_keys ADD COLUMN public text COLLATE "C" NOT NULL DEFAULT '';

-- The records that a run, or the answer of a change, was made from. An empty entity or key stands for any.
CREATE TABLE onefold_sources (
    entity text COLLATE "C" NOT NULL,
    record_key text COLLATE "C" NOT NULL,
    holder uuid NOT NULL,
    PRIMARY KEY (entity, record_key, holder)
);
CREATE INDEX onefold_sources_holder ON onefold_sources (holder);
INSERT INTO onefold_sources (entity, record_key, holder)
SELECT '', '', id FROM onefold_runs WHERE attempts > 0 UNION SELECT '', '', change_id FROM onefold_idempotency;

CREATE INDEX onefold_idempotency_change ON onefold_idempotency (change_id);
CREATE INDEX onefold_audit_purges ON onefold_audit (seq) WHERE action = 'purge';
CREATE INDEX onefold_audit_deletes ON onefold_audit (entity) WHERE action = 'delete' AND NOT erased;
CREATE INDEX onefold_audit_entity ON onefold_audit (entity, seq);
