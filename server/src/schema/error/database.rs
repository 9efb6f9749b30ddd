//! Maps the databases' errors to ours. What a database says goes to the log, never to the caller.

use sea_orm::{DbErr, RuntimeErr, sqlx};

use super::{Error, code::Code};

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
        DbErr::Conn(_) | DbErr::ConnectionAcquire(_) => unavailable().caused_by(error),
        _ => Error::internal(error),
    }
}

pub fn classify_driver(error: &sqlx::Error) -> Error {
    let database = match error {
        sqlx::Error::Database(database) => database,
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => {
            return unavailable().caused_by(error);
        }
        _ => return Error::internal(error),
    };
    let code = database.code().unwrap_or_default();
    // PostgreSQL's codes have five characters. SQLite's are numbers, whose low byte is the kind.
    let sqlite = code.parse::<u32>().ok().filter(|_| code.len() < 5).map(|code| code & 0xff);
    let classified = match (code.as_ref(), sqlite) {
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
        ("54000", _) => Error::invalid("The values of an indexed set of fields are too long together; shorten them."),
        (_, Some(7)) => Error::new(
            Code::Unavailable,
            "The database has used all the memory that it may. Sort or group by shorter values, or try again shortly.",
        )
        .lost_race(),
        (_, Some(5 | 6 | 10 | 13)) => unavailable(),
        (code, None) if ["08", "53", "57P"].iter().any(|class| code.starts_with(class)) => unavailable(),
        _ => Error::internal(""),
    };
    classified.caused_by(database.message())
}
