//! Keeps a stored value exactly, where its field would spell it in another way: a document's spaces, an array's bounds, or
//! a blob in SQLite's `TEXT`.
//!
//! A spelling is PostgreSQL's text for the value. On SQLite it is the storage class, a colon and the value, with text and
//! blobs in hex.

use sea_orm::{Value as Bound, sea_query::Expr};

use crate::schema::{ExistingColumn, Form};

impl ExistingColumn {
    pub(super) fn may_respell(&self) -> bool {
        self.cast.is_none() || matches!(self.form, Form::Json | Form::Array(_) | Form::Float)
    }

    pub(super) fn spelling(&self, value: Expr) -> Expr {
        let sql = match self.cast {
            Some(_) => "CAST($1 AS text) COLLATE \"C\"",
            None => {
                "(SELECT typeof(v) || ':' || iif(typeof(v) IN ('text', 'blob'), hex(v), quote(v)) FROM (SELECT ? AS v))"
            }
        };
        Expr::cust_with_expr(sql, value)
    }

    /// The value to bind for a spelling, and the type that it must be cast to.
    pub(super) fn spelled(&self, spelling: &str) -> Option<(Bound, Option<&str>)> {
        if self.cast.is_some() {
            return Some((spelling.into(), self.cast.as_deref()));
        }
        Some(match spelling.split_once(':')? {
            ("integer", digits) => (digits.parse::<i64>().ok()?.into(), None),
            ("real", digits) => (digits.parse::<f64>().ok()?.into(), None),
            ("null", _) => (Bound::String(None), None),
            (class, bytes) => (hex::decode(bytes).ok()?.into(), (class == "text").then_some("text")),
        })
    }
}
