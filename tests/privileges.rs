//! On PostgreSQL, other roles get nothing of Onefold's tables, and a TLS parameter is never ignored.

use crate::support::process::*;

#[tokio::test]
async fn default_privileges_open_no_table_or_sequence() {
    let installation = Installation::new().await;
    if !installation.database.url().starts_with("postgres") {
        return;
    }
    // Roles that every server has stand for Supabase's `anon`, and for one that the operator trusts.
    let open = "SELECT string_agg(relname, ' ') FROM pg_class WHERE relnamespace = 'public'::regnamespace AND CASE relkind \
        WHEN 'r' THEN has_table_privilege('pg_monitor', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE') \
        WHEN 'S' THEN has_sequence_privilege('pg_monitor', oid, 'USAGE, SELECT, UPDATE') END";
    let defaults = "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO pg_monitor; \
        ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO PUBLIC; CREATE TABLE their_own (id int)";
    installation.script(defaults).await;
    installation.run(&["migrate"]).unwrap();
    assert_eq!(installation.sql(open).await.unwrap(), "their_own");

    // As after a restore from a dump.
    installation
        .script("GRANT ALL ON ALL TABLES IN SCHEMA public TO pg_monitor; GRANT SELECT ON genre TO pg_checkpoint")
        .await;
    installation.run(&["migrate"]).unwrap();
    assert_eq!(installation.sql(open).await.unwrap(), "their_own");
    assert_eq!(
        installation.sql("SELECT has_table_privilege('pg_checkpoint', 'genre', 'SELECT')::text").await.unwrap(),
        "true"
    );
}

/// `tests/clients/test_tls.py` tries those that are supported, beside `psql`.
#[tokio::test]
async fn a_tls_parameter_that_cannot_be_honoured_is_refused_before_any_connection() {
    let installation = Installation::new().await;
    let refusal = |query: &str, variables: &[(&str, &str)]| {
        let mut command =
            installation.command(&["migrate", "--database-url", &format!("postgres://u@127.0.0.1:1/d?{query}")]);
        outcome(command.env("HOME", installation.folder.path()).envs(variables.iter().copied())).unwrap_err()
    };
    for (query, saying) in [
        ("sslmode=require&channel_binding=require", "channel_binding=require"),
        ("sslmode=verify-full", "needs sslrootcert"),
        ("sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("sslmode=require&sslrootcert=missing.pem", "no file missing.pem"),
        ("sslmode=allow", "must be disable, prefer"),
        ("sslMode=require", "sslMode is not supported"),
        ("sslcrl=list.pem", "sslcrl=list.pem"),
    ] {
        assert!(refusal(query, &[]).contains(saying), "{query}: {}", refusal(query, &[]));
    }
    assert!(refusal("", &[("PGCHANNELBINDING", "require")]).contains("PGCHANNELBINDING"));
    assert!(!refusal("sslpassword=hush", &[]).contains("hush"));
}
