//! Closes Onefold's tables on PostgreSQL to other roles, which a database's default privileges may let in.

use super::session::Session;
use crate::{
    schema::Result,
    sql::{Dialect, Schema},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Grantees {
    /// `PUBLIC`, and the roles that default privileges name. What an operator grants to any other role stays.
    Default,
    All,
}

const OPENINGS: &str = "\
    WITH tables AS ( \
        SELECT oid FROM pg_class WHERE relkind = 'r' AND pg_has_role(relowner, 'USAGE') \
        AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema()) \
        AND (starts_with(relname, 'onefold_') OR relname = ANY (string_to_array($1, ','))) \
    ), relations AS ( \
        SELECT oid FROM tables UNION SELECT objid FROM pg_depend \
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid IN (SELECT oid FROM tables) \
    ) \
    SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE;', c.oid::regclass, \
        CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END) \
    FROM relations JOIN pg_class c USING (oid), aclexplode(c.relacl) a \
    WHERE a.grantee NOT IN (c.relowner, (SELECT oid FROM pg_roles WHERE rolname = current_user)) \
    AND ($2 OR a.grantee = 0 OR a.grantee IN ( \
        SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl WHERE defaclnamespace IN (0, c.relnamespace)))";

impl Session {
    /// The statements that close the runtime's tables, the application's, and the sequences of both.
    pub async fn revocations(&self, schema: &Schema, grantees: Grantees) -> Result<String> {
        if self.dialect() == Dialect::Sqlite {
            return Ok(String::new());
        }
        let tables: Vec<_> = schema.tables.iter().map(|table| table.name.as_str()).collect();
        let rows = self.fetch(OPENINGS, vec![tables.join(",").into(), (grantees == Grantees::All).into()]).await?;
        Ok(rows.iter().map(|row| row.try_get_by_index::<String>(0)).collect::<Result<_, _>>()?)
    }
}
