//! The first connection: checks the database, and finds out whether a pooler stands in front of it.

use sea_orm::sqlx::{self, ConnectOptions, Connection, PgConnection, Row, postgres::PgConnectOptions};

use crate::{
    schema::{Error, Result, classify_driver},
    sql::quoted,
    store::StoreOptions,
};

/// How each connection is opened.
pub struct Opening {
    pub options: PgConnectOptions,
    /// Behind a pooler, the statements with which each transaction starts. There a connection's settings, and its
    /// prepared statements, would stay with whichever client comes next.
    pub local_settings: Option<String>,
}

/// Where the role cannot use it, PostgreSQL would put Onefold's tables in the next schema of the path.
async fn make_schema(connection: &mut PgConnection, schema: &str) -> Result<()> {
    let usable = "SELECT (SELECT has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE') FROM pg_namespace \
              WHERE nspname = $1), quote_ident(current_user)";
    let look = async |connection: &mut PgConnection| {
        let mut transaction = connection.begin().await?;
        let found =
            sqlx::query_as::<_, (Option<bool>, String)>(usable).bind(schema).fetch_one(&mut *transaction).await?;
        transaction.commit().await.map(|()| found)
    };
    let (name, mut failure) = (quoted(schema), String::new());
    if look(connection).await?.0.is_none() {
        // Another replica may be making it too.
        let made = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE SCHEMA {name}"))).execute(&mut *connection).await;
        failure.extend(
            made.err().as_ref().and_then(sqlx::Error::as_database_error).map(|error| format!(" ({})", error.message())),
        );
    }
    match look(connection).await? {
        (Some(true), _) => Ok(()),
        (Some(false), role) => Err(Error::invalid(format!(
            "Onefold keeps its own tables in the schema {name}. Run: GRANT USAGE, CREATE ON SCHEMA {name} TO {role};"
        ))),
        (None, role) => Err(Error::invalid(format!(
            "Onefold keeps its own tables in the schema {name}, and cannot make it{failure}. \
Run: CREATE SCHEMA {name} AUTHORIZATION {role};"
        ))),
    }
}

/// A pooler refuses the settings that a connection starts with, or drops them.
async fn connect_marked(options: &PgConnectOptions) -> Result<PgConnection, sqlx::Error> {
    match options.clone().options([("onefold.direct", "on")]).connect().await {
        Err(sqlx::Error::Database(error)) if !error.code().is_some_and(|code| code.starts_with("28")) => {
            options.connect().await
        }
        connected => connected,
    }
}

pub async fn look(options: PgConnectOptions, wanted: &StoreOptions) -> Result<Opening> {
    // PgBouncer refuses `extra_float_digits`, and values travel in binary anyway.
    let options = options.disable_statement_logging().extra_float_digits(None);
    let unprepared = options.clone().statement_cache_capacity(0);
    // A pool would retry a refused connection until its time-out, and then hide the cause.
    let mut first = connect_marked(&unprepared).await.map_err(|error| classify_driver(&error))?;
    let facts = "SELECT current_setting('server_encoding'), current_setting('search_path'), \
        current_setting('onefold.direct', true) IS NOT DISTINCT FROM 'on'";
    let facts = sqlx::raw_sql(facts).fetch_one(&mut first).await?;
    let (encoding, path, is_direct): (String, String, bool) = (facts.try_get(0)?, facts.try_get(1)?, facts.try_get(2)?);
    if encoding != "UTF8" {
        return Err(Error::invalid(format!("The database's encoding is {encoding}; create it with ENCODING 'UTF8'.")));
    }

    let mut settings = vec![
        ("statement_timeout", wanted.statement_timeout.as_millis().to_string()),
        // Rules make plans look costly enough to compile, which takes longer than running them.
        ("jit", "off".into()),
        ("extra_float_digits", "3".into()),
    ];
    if let Some(beside) = wanted.beside.as_ref().filter(|beside| !beside.only_looks) {
        make_schema(&mut first, &beside.schema).await?;
        // The others' triggers and operators must still be found.
        settings.push(("search_path", format!("{},{path}", quoted(&beside.schema)).trim_end_matches(',').into()));
    }
    first.close().await?;
    if is_direct {
        // So that the database ends a transaction, with its locks, half a minute after its link has died.
        let keepalives = [("tcp_keepalives_idle", 15), ("tcp_keepalives_interval", 5), ("tcp_keepalives_count", 3)];
        return Ok(Opening { options: options.options(settings).options(keepalives), local_settings: None });
    }
    let set = |(name, value): &(&str, String)| match *name {
        // `SET` would take a list as one name. A query, though, would end the time to choose an isolation level.
        "search_path" => format!("SET LOCAL search_path = {};", names_in(value).collect::<Vec<_>>().join(",")),
        _ => format!("SET LOCAL {name} = {value};"),
    };
    Ok(Opening { options: unprepared, local_settings: Some(settings.iter().map(set).collect()) })
}

/// The schemas in a search path, each in quotes.
fn names_in(path: &str) -> impl Iterator<Item = String> {
    let mut is_quoted = false;
    let names = path.split(move |sign| {
        is_quoted ^= sign == '"';
        sign == ',' && !is_quoted
    });
    let names = names.map(str::trim).filter(|name| !matches!(*name, "" | "\"\""));
    names.map(|name| if name.starts_with('"') { name.into() } else { quoted(&name.to_ascii_lowercase()) })
}
