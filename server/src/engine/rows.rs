//! The three statements that change a table. They check nothing: the callers have.

use sea_orm::sea_query::{DynIden, Expr, ExprTrait, OnConflict, Query};

use super::Cx;
use crate::{
    Error, Result, limits,
    query::{Cond, Select, Sql},
    registry::{Field, Record},
    store::{self, bind},
    value::{Kind, Value},
};

/// Matches the record as it was read. It is locked, so only this call's own hooks can have changed it.
fn as_read(record: &Record) -> Expr {
    let fields = record.entity.key_fields().chain([record.entity.version()]);
    Sql::all(fields.map(|field| Expr::col(field.name).eq(bind(&field.kind, record.get(field)))).collect())
}

impl Cx {
    /// The columns of these fields with their values, and beside each its folded column, where it has one.
    fn assignments<'a>(
        &self,
        record: &Record,
        fields: impl Iterator<Item = &'a Field>,
    ) -> Result<Vec<(DynIden, Expr)>> {
        let mut assignments = Vec::new();
        for field in fields {
            let value = record.get(field);
            let stored = match value.as_text().filter(|_| field.is_secret()) {
                Some(secret) => self.encrypt(secret)?.into(),
                None => bind(&field.kind, value),
            };
            assignments.push((field.name.into(), Expr::val(stored)));
            assignments.extend(
                field.fold_column().map(|column| (column.into(), Expr::val(bind(&Kind::Text, &value.folded())))),
            );
        }
        Ok(assignments)
    }

    /// The text as it is stored. The call then commits only while the key is still the database's.
    pub(crate) fn encrypt(&self, text: &str) -> Result<String> {
        self.ledger().uses_key = true;
        self.engine().keyring.encrypt(text)
    }

    /// A call holds what it writes until it ends or [sheds](Cx::shed) it, for the audit and for its result.
    pub(super) fn weigh(&self, record: &Record) -> Result<()> {
        let weight = {
            let mut ledger = self.ledger();
            ledger.weight += 2 * record.weight();
            ledger.weight
        };
        self.check_weight(weight)
    }

    pub(crate) fn check_weight(&self, weight: usize) -> Result<()> {
        if weight <= limits::CHANGED_BYTES {
            return self.db().hold_in_all(weight);
        }
        Err(Error::invalid(format!(
            "This call holds more than {} MiB of records. Work in parts.",
            limits::CHANGED_BYTES >> 20
        )))
    }

    fn count_mutation(&self, record: &Record) -> Result<()> {
        // Every write passes here, cascades and undos too.
        if record.is_abridged {
            return Err(Error::internal("an abridged record was about to be written"));
        }
        if self.caller().zip(record.tenant()).is_some_and(|(caller, tenant)| !caller.reaches(tenant)) {
            return Err(Error::forbidden(
                "This would change records outside the one tenant that the credential reaches.",
            ));
        }
        self.weigh(record)?;
        self.ledger().mutations += 1;
        if self.call.writes {
            Ok(())
        } else {
            Err(Error::internal("an operation that is declared `read_only` tried to write"))
        }
    }

    /// Inserts the record, filling in an integer key that it lacks. Gives `false` where a unique value is taken.
    pub(super) async fn insert_row(&self, record: &mut Record) -> Result<bool> {
        let (entity, db) = (record.entity, self.db());
        self.count_mutation(record)?;
        let counter = entity.generated_key().filter(|key| key.kind.is_integer());
        if let Some(key) = counter {
            match record.get(key).as_int() {
                Some(given) => {
                    let mut ledger = self.ledger();
                    let (_, highest) = ledger.given_keys.entry(entity.table).or_insert((key.name, given));
                    *highest = Ord::max(given, *highest);
                }
                None if self.is_rehearsal() || self.ledger().given_keys.contains_key(entity.table) => {
                    self.borrow_key(record, key).await?
                }
                None => {}
            }
        }
        let generated = counter.filter(|key| record.get(key).is_null());
        let given = entity.fields.iter().filter(|field| generated.is_none_or(|key| key.index != field.index));
        let (columns, values): (Vec<_>, Vec<_>) = self.assignments(record, given)?.into_iter().unzip();
        let mut insert = Query::insert();
        insert.into_table(entity.table).columns(columns).values(values)?;
        insert.on_conflict(OnConflict::new().do_nothing().to_owned());
        // No time limit: interrupting a write would end SQLite's whole transaction.
        let is_stored = match generated {
            Some(key) => match db.insert_counted(insert, key.name).await? {
                Some(made) => {
                    record.set(key, key.kind.parse(&made.into()).map_err(|_| store::out_of_keys())?);
                    true
                }
                None => false,
            },
            None => db.execute(db.build(&insert)).await? > 0,
        };
        if !is_stored {
            self.ledger().mutations -= 1;
        }
        self.follow(None, Some(&*record).filter(|_| is_stored)).await.map(|()| is_stored)
    }

    /// Gives the next key without telling the sequence: for a rehearsal, and after a key that was given.
    async fn borrow_key(&self, record: &mut Record, key: &'static Field) -> Result<()> {
        let entity = record.entity;
        if let Some(last) = self.db().last_key_if_irrevocable(entity.table, key.name).await? {
            let mut ledger = self.ledger();
            let (_, highest) = ledger.given_keys.entry(entity.table).or_insert((key.name, last));
            *highest = Ord::max(last, *highest).saturating_add(1);
            record.set(key, key.kind.parse(&(*highest).into()).map_err(|_| store::out_of_keys())?);
        }
        Ok(())
    }

    pub(super) async fn continue_generated_keys(&self) -> Result<()> {
        let given = std::mem::take(&mut self.ledger().given_keys);
        for (table, (column, highest)) in given {
            self.db().continue_keys_after(table, column, highest).await?;
        }
        Ok(())
    }

    /// Stores what differs in `new`, as the next version.
    pub(super) async fn update_row(&self, old: &Record, new: &mut Record) -> Result<()> {
        let entity = old.entity;
        new.set(entity.version(), Value::Int(old.version() + 1));
        new.set(entity.updated_at(), Value::Timestamp(self.now()));
        self.weigh(new)?;
        let changed = entity.fields.iter().filter(|field| old.get(field) != new.get(field));
        let mut update = Query::update();
        update.table(entity.table).values(self.assignments(new, changed)?).and_where(as_read(old));
        self.change_one(self.db().build(&update), old).await?;
        self.follow(Some(old), Some(new)).await
    }

    pub(super) async fn delete_row(&self, old: &Record) -> Result<()> {
        self.change_one(self.db().build(Query::delete().from_table(old.entity.table).and_where(as_read(old))), old)
            .await?;
        self.follow(Some(old), None).await
    }

    async fn change_one(&self, statement: sea_orm::Statement, old: &Record) -> Result<()> {
        self.count_mutation(old)?;
        match self.db().execute(statement).await? {
            0 => Err(Error::internal(format!(
                "a hook wrote to a {} that was about to be written; change `write.new` instead",
                old.entity.name
            ))),
            _ => Ok(()),
        }
    }

    /// The record as it is stored now, in the bin or not.
    pub(super) async fn reload(&self, record: &Record) -> Result<Option<Record>> {
        Ok(self.fetch(&Select::whole(record.entity, Cond::key(record.entity, &record.key()))).await?.pop())
    }
}
