//! The table of an entity's words, its full-text index, and the triggers that keep it.
//!
//! A trigger copies a record's changed text to the table, whoever has written it. Such a row has no `tokens`, and matches
//! nothing until the runtime has put the words in the text's place, which it does before it commits. The triggers on the
//! entity's table are plain SQL that any other program can run.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use crate::{
    schema::{Entity, Field, words},
    sql::{Dialect, quoted},
};

/// A `tsvector` holds a megabyte. A record with more than this has one token instead, which every search asks for.
const TOKEN_BYTES: usize = 500_000;
pub(super) const TOO_MANY_WORDS: &str = "*";
/// A row with more text than this is read by itself.
const SHORT_BYTES: usize = 8_192;

#[derive(Clone, Copy)]
pub struct WordTable {
    entity: &'static Entity,
    name: &'static str,
    dialect: Dialect,
}

/// `pattern` for each of the columns, with `{at}` and `{column}` filled in.
fn each<'a>(fields: impl Iterator<Item = &'a Field>, pattern: &str, separator: &str) -> String {
    let filled = |(at, field): (usize, &Field)| {
        pattern.replace("{at}", &at.to_string()).replace("{column}", &quoted(field.column.name))
    };
    fields.enumerate().map(filled).collect::<Vec<_>>().join(separator)
}

impl WordTable {
    /// The rows that are brought up to date at a time.
    pub const BATCH: usize = 500;

    pub fn of(entity: &'static Entity, dialect: Dialect) -> Option<Self> {
        entity.words.as_ref().map(|index| Self { entity, name: index.table, dialect })
    }

    pub(super) fn name_of(entity: &Entity) -> &'static str {
        entity.words.as_ref().map_or("", |index| index.table)
    }

    pub(super) fn column_of(entity: &Entity, field: &Field) -> String {
        format!("w{}", entity.worded_fields().position(|worded| worded.index == field.index).unwrap_or_default())
    }

    fn keys(self, pattern: &str, separator: &str) -> String {
        each(self.entity.key_fields(), pattern, separator)
    }

    fn texts(self, pattern: &str, separator: &str) -> String {
        each(self.entity.worded_fields(), pattern, separator)
    }

    /// Makes it, with the text of the records that there are.
    pub fn create(self) -> String {
        let (name, table) = (self.name, quoted(self.entity.mapping.table));
        let (keys, texts) = (self.keys("k{at}", ", "), self.texts("w{at}", ", "));
        let values = |pattern| format!("{}, {}", self.keys(pattern, ", "), self.texts(pattern, ", "));
        let types =
            self.entity.key_fields().enumerate().map(|(at, field)| match self.dialect.column_type(field.kind.name()) {
                "text" => format!("k{at} text COLLATE \"C\", "),
                other => format!("k{at} {other}, "),
            });
        let columns = format!("{}{}", types.collect::<String>(), self.texts("w{at} text", ", "));
        let (watched, insert) = (values("{column}"), format!("INSERT INTO {name} ({keys}, {texts})"));
        let fill = format!(
            "{insert} SELECT {watched} FROM {table};
             CREATE UNIQUE INDEX {name}_key ON {name} ({keys});
             CREATE INDEX {name}_due ON {name} (id) WHERE tokens IS NULL;"
        );
        let [old, new] = ["k{at} = OLD.{column}", "k{at} = NEW.{column}"].map(|pattern| self.keys(pattern, " AND "));
        let copy = format!("{insert} VALUES ({})", values("NEW.{column}"));
        let is_not = if self.dialect == Dialect::Postgres { "IS DISTINCT FROM" } else { "IS NOT" };
        let differs = format!("({}) {is_not} ({})", values("OLD.{column}"), values("NEW.{column}"));
        if self.dialect == Dialect::Postgres {
            return format!(
                "CREATE TABLE {name} (id bigint GENERATED ALWAYS AS IDENTITY, {columns}, tokens tsvector);
                 CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
                     IF TG_OP = 'TRUNCATE' THEN DELETE FROM {name}; RETURN NULL; END IF;
                     IF TG_OP = 'UPDATE' AND NOT ({differs}) THEN RETURN NULL; END IF;
                     IF TG_OP <> 'INSERT' THEN DELETE FROM {name} WHERE {old}; END IF;
                     IF TG_OP <> 'DELETE' THEN {copy} ON CONFLICT ({keys}) DO UPDATE SET {}, tokens = NULL; END IF;
                     RETURN NULL;
                 END $$;
                 REVOKE ALL ON FUNCTION {name}() FROM PUBLIC;
                 DO $$ BEGIN EXECUTE format(
                     'ALTER FUNCTION {name}() SET search_path = %I, pg_temp SET enable_seqscan = off', current_schema());
                 END $$;
                 CREATE TRIGGER {name}_update AFTER INSERT OR DELETE OR UPDATE OF {} ON {table}
                     FOR EACH ROW EXECUTE FUNCTION {name}();
                 CREATE TRIGGER {name}_truncate AFTER TRUNCATE ON {table} EXECUTE FUNCTION {name}();
                 {fill}
                 ALTER TABLE {name} ADD PRIMARY KEY USING INDEX {name}_key",
                self.texts("w{at} = excluded.w{at}", ", "),
                self.watched(),
            );
        }
        // A row loses its key, and only the runtime deletes it, since that takes a recent FTS5.
        let orphan = format!("UPDATE {name} SET k0 = NULL WHERE");
        let [before, after] = ["OLD.w{at}", "NEW.w{at}"].map(|pattern| self.texts(pattern, " || "));
        format!(
            "CREATE TABLE {name} (id INTEGER PRIMARY KEY, {columns}, tokens TEXT) STRICT;
             CREATE VIRTUAL TABLE {name}_index USING fts5(
                 words, content = '', detail = none, columnsize = 0, tokenize = \"ascii tokenchars '#'\");
             INSERT INTO {name}_index ({name}_index, rank) VALUES ('secure-delete', 1);
             CREATE TRIGGER {name}_insert AFTER INSERT ON {table} BEGIN {orphan} {new}; {copy}; END;
             CREATE TRIGGER {name}_update AFTER UPDATE OF {} ON {table} WHEN {differs}
                 BEGIN {orphan} {old}; {orphan} {new}; {copy}; END;
             CREATE TRIGGER {name}_delete AFTER DELETE ON {table} BEGIN {orphan} {old}; END;
             CREATE TRIGGER {name}_add AFTER UPDATE OF tokens ON {name} BEGIN
                 INSERT INTO {name}_index (rowid, words) VALUES (NEW.id, {after});
             END;
             CREATE TRIGGER {name}_remove AFTER DELETE ON {name} WHEN OLD.tokens IS NOT NULL BEGIN
                 INSERT INTO {name}_index ({name}_index, rowid, words) VALUES ('delete', OLD.id, {before});
             END;
             {fill}",
            self.watched()
        )
    }

    /// The columns of the entity's table that it is made from.
    pub fn sources(self) -> BTreeSet<&'static str> {
        self.entity.key_fields().chain(self.entity.worded_fields()).map(|field| field.column.name).collect()
    }

    fn watched(self) -> String {
        self.sources().into_iter().map(quoted).collect::<Vec<_>>().join(", ")
    }

    /// Runs once a new table has its words. With a list of pending entries, each search would read all of that.
    pub fn finish(self) -> String {
        let name = self.name;
        match self.dialect {
            Dialect::Sqlite => format!("INSERT INTO {name}_index ({name}_index) VALUES ('optimize')"),
            Dialect::Postgres => format!(
                "CREATE INDEX {name}_index ON {name} USING gin (tokens) WITH (fastupdate = off); ANALYZE {name}"
            ),
        }
    }

    pub fn drop(dialect: Dialect, name: &str) -> String {
        let named = |suffix| quoted(&format!("{name}{suffix}"));
        let first = match dialect {
            Dialect::Postgres => format!("DROP FUNCTION IF EXISTS {} CASCADE;", named("")),
            Dialect::Sqlite => ["_insert", "_update", "_delete"]
                .map(|suffix| format!("DROP TRIGGER IF EXISTS {};", named(suffix)))
                .concat(),
        };
        format!("{first} DROP TABLE IF EXISTS {}; DROP TABLE IF EXISTS {};", named(""), named("_index"))
    }

    /// Whether any row is out of date.
    pub fn any_due(self) -> String {
        format!("SELECT 1 FROM {} UNION ALL SELECT 1 FROM {} WHERE k0 IS NULL LIMIT 1", self.due_rows(), self.name)
    }

    /// With statistics from a time when many were due, SQLite would look for them in the whole table.
    fn due_rows(self) -> String {
        match self.dialect {
            Dialect::Sqlite => format!("{0} INDEXED BY {0}_due WHERE tokens IS NULL", self.name),
            Dialect::Postgres => format!("{} WHERE tokens IS NULL", self.name),
        }
    }

    pub fn remove_orphans(self) -> Option<String> {
        (self.dialect == Dialect::Sqlite).then(|| format!("DELETE FROM {} WHERE k0 IS NULL", self.name))
    }

    /// Locks the next rows that are due. Gives the id of each, whether its texts are short, and if so those.
    ///
    /// `after` stands in the statement, so that PostgreSQL plans anew for a table that grows within one transaction.
    pub fn due(self, after: i64) -> String {
        let is_short = format!("{} <= {SHORT_BYTES}", self.texts("coalesce(octet_length(w{at}), 0)", " + "));
        let texts = self.texts(&format!("CASE WHEN {is_short} THEN w{{at}} END"), ", ");
        let lock = if self.dialect == Dialect::Postgres { "FOR UPDATE SKIP LOCKED" } else { "" };
        format!(
            "SELECT id, {is_short}, {texts} FROM {} AND id > {after} ORDER BY id LIMIT {} {lock}",
            self.due_rows(),
            Self::BATCH
        )
    }

    /// As [`WordTable::due`], for the one row whose id it takes, however long its texts.
    pub fn long_row(self) -> String {
        format!("SELECT id, TRUE, {} FROM {} WHERE tokens IS NULL AND id = $1", self.texts("w{at}", ", "), self.name)
    }

    /// What [`WordTable::store`] takes for a row. `text` gives its texts by their positions.
    pub fn row<E>(self, id: i64, text: impl Fn(usize) -> Result<Option<String>, E>) -> Result<Json, E> {
        let stored = |(at, field): (usize, &Field)| Ok(words::stored(&text(at)?.unwrap_or_default(), field.language));
        let stored: Vec<_> = self.entity.worded_fields().enumerate().map(stored).collect::<Result<_, E>>()?;
        let all =
            stored.iter().filter(|_| self.dialect == Dialect::Postgres).flat_map(|words| words.split_terminator('.'));
        let tokens = Vec::from_iter(all.map(str::trim_start).collect::<BTreeSet<_>>()).join(" ");
        let tokens = if tokens.len() > TOKEN_BYTES { TOO_MANY_WORDS } else { &tokens };
        Ok(stored.iter().map(|words| json!(words)).chain([json!(tokens), json!(id)]).collect())
    }

    /// Takes a JSON list of [rows](WordTable::row).
    pub fn store(self, after: i64) -> String {
        let (rows, tokens) = match self.dialect {
            Dialect::Sqlite => ("json_each($1)", "''"),
            Dialect::Postgres => (
                "jsonb_array_elements(CAST($1 AS jsonb))",
                "array_to_tsvector(string_to_array(given.value ->> -2, ' '))",
            ),
        };
        format!(
            "UPDATE {0} SET {1}, tokens = {tokens} FROM {rows} AS given \
             WHERE tokens IS NULL AND {0}.id > {after} AND {0}.id = CAST(given.value ->> -1 AS bigint)",
            self.name,
            self.texts("w{at} = given.value ->> {at}", ", ")
        )
    }
}
