//! Maps the databases' errors to ours. What a database says goes to the log, never to the caller.

use sea_orm::{
    ConnAcquireErr, DbErr, RuntimeErr,
    sqlx::{self, error::DatabaseError},
};

use super::{Error, code::Code};

const MISFIT: &str = "A value does not fit the type of its column in the database.";
const LACKING: &str = "The database lacks a table, column, key, function or collation that this needs, which the server's log names. \
    If the schema has changed, restart the server.";

/// What an error says of the connection that it came by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unfit {
    Closed,
    ReadOnly,
}

#[cfg(feature = "postgres")]
impl Error {
    pub(crate) fn unfit_connection(&self) -> Option<Unfit> {
        self.0.unfit
    }
}

fn on_connection(unfit: Unfit, mut error: Error) -> Error {
    error.0.unfit = Some(unfit);
    error
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breach {
    Unique,
    Reference,
    Missing,
    Check,
    /// A value does not fit its column's type.
    Misfit,
    /// A trigger has refused.
    Raised,
}

/// Which of the database's own rules a write has broken.
#[derive(Clone, Debug)]
pub struct Violation {
    pub breach: Breach,
    pub message: String,
    /// The constraint, or the column that lacks its value. SQLite gives columns as `table.column`.
    pub subject: String,
    pub table: Option<String>,
}

fn violation(error: &dyn DatabaseError) -> Option<Violation> {
    let breach = match error.code()?.as_ref() {
        "23505" | "23P01" | "2067" | "1555" => Breach::Unique,
        "23503" | "23001" | "787" => Breach::Reference,
        // SQLite's `RESTRICT` is a trigger.
        "1811" if error.message() == "FOREIGN KEY constraint failed" => Breach::Reference,
        "23502" | "1299" => Breach::Missing,
        "23514" | "275" => Breach::Check,
        "22001" | "22003" | "22007" | "22008" | "22015" | "22P02" => Breach::Misfit,
        "P0001" | "1811" => Breach::Raised,
        _ => return None,
    };
    let message = error.message().to_owned();
    let subject = error.constraint().or(message.split_once("constraint failed: ").map(|(_, subject)| subject));
    #[cfg(feature = "postgres")]
    let subject = subject.or(error.try_downcast_ref().and_then(sqlx::postgres::PgDatabaseError::column));
    Some(Violation {
        breach,
        subject: subject.unwrap_or_default().into(),
        table: error.table().map(Into::into),
        message,
    })
}

pub fn unavailable() -> Error {
    Error::new(Code::Unavailable, "The database is busy or out of reach. Try again shortly.")
}

pub fn too_large() -> Error {
    Error::invalid("A result has more than eighteen digits. Narrow the filter, or use smaller factors.")
}

pub fn out_of_keys() -> Error {
    Error::conflict("The entity's keys have counted up to the highest that their type holds.")
}

pub fn classify(error: &DbErr) -> Error {
    match error {
        DbErr::Conn(RuntimeErr::SqlxError(driver))
        | DbErr::Exec(RuntimeErr::SqlxError(driver))
        | DbErr::Query(RuntimeErr::SqlxError(driver)) => classify_driver(driver),
        DbErr::ConnectionAcquire(ConnAcquireErr::ConnectionClosed) => classify_driver(&sqlx::Error::PoolClosed),
        DbErr::Conn(_) | DbErr::ConnectionAcquire(_) => unavailable().caused_by(error),
        _ => Error::internal(error),
    }
}

pub fn classify_driver(error: &sqlx::Error) -> Error {
    let database = match error {
        sqlx::Error::Database(database) => database,
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolClosed => {
            return on_connection(Unfit::Closed, unavailable().caused_by(error));
        }
        sqlx::Error::PoolTimedOut => return unavailable().caused_by(error),
        _ => return Error::internal(error),
    };
    let code = database.code().unwrap_or_default();
    // PostgreSQL's codes have five characters. SQLite's are numbers, whose low byte is the kind.
    let sqlite = code.parse::<u32>().ok().filter(|_| code.len() < 5).map(|code| code & 0xff);
    let mut classified = match (code.as_ref(), sqlite) {
        // The engine looks before it writes, so a violation means that another writer came between. The next
        // attempt sees that writer's row, and names the field.
        _ if database.is_unique_violation() || database.is_foreign_key_violation() => Error::conflict(
            "The change clashes with another record: a unique value is taken, or a reference is broken.",
        )
        .lost_race(),
        ("40001" | "40P01" | "55P03", _) => unavailable().lost_race(),
        ("57014", _) | (_, Some(9)) => Error::new(
            Code::Timeout,
            "A statement ran past its time limit. Narrow the filter, or sort and filter by indexed fields.",
        ),
        ("2200H", _) => out_of_keys(),
        ("22003", _) => too_large(),
        (_, Some(1)) if database.message() == "integer overflow" => too_large(),
        ("22001" | "22007" | "22008" | "22015" | "22P02", _) | (_, Some(20)) => Error::invalid(MISFIT),
        // These name a table or a sequence, and no value.
        ("42501", _) | (_, Some(8)) => {
            Error::forbidden(format!("The database refuses Onefold this: {}.", database.message()))
        }
        ("55000", _) if database.message().starts_with("materialized view") => {
            Error::conflict(format!("The {}. Its owner must refresh it.", database.message()))
        }
        ("54000", _) => Error::invalid("The values of an indexed set of fields are too long together; shorten them."),
        (_, Some(7)) => Error::new(
            Code::Unavailable,
            "The database has used all the memory that it may. Sort or group by shorter values, or try again shortly.",
        )
        .lost_race(),
        (_, Some(5 | 6 | 10 | 13)) => unavailable(),
        (code, None) if code.starts_with("53") => unavailable(),
        (code, None) if ["08", "57P", "25P03", "25P04"].iter().any(|class| code.starts_with(class)) => {
            on_connection(Unfit::Closed, unavailable())
        }
        ("25006", _) => on_connection(Unfit::ReadOnly, Error::internal("")),
        ("22012", _) => Error::invalid("The database has met a division by zero, in a view or a generated column."),
        // Of a value, as for an `ltree`. That of a statement begins with these words.
        ("42601", _) if database.message().contains(" syntax error") => Error::invalid(MISFIT),
        ("42703" | "42P01" | "42883", _) => Error::new(Code::Internal, LACKING),
        (_, Some(1))
            if ["no such ", "unknown function", "foreign key mismatch"]
                .iter()
                .any(|start| database.message().starts_with(start)) =>
        {
            Error::new(Code::Internal, LACKING)
        }
        _ => Error::internal(""),
    };
    classified.0.violation = violation(&**database);
    // The message about a value has that value, which may be a secret.
    classified.caused_by(if code.starts_with("22") && sqlite.is_none() { &code } else { database.message() })
}
