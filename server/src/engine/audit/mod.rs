//! Reads the audit: an entry is visible under its record's present rules, and its values under those of their time.

mod past;
mod stored;

use std::collections::HashMap;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
pub(super) use past::{Past, Side};
use sea_orm::sea_query::{self, CaseStatement, Expr, ExprTrait, Func};
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};
pub(super) use stored::{Stored, entry_column};
use uuid::Uuid;

use super::{Cx, budget, journal::key_text};
use crate::{
    Error, Result, Timestamp,
    query::{Cond, Select, Sql},
    registry::{Action, Entity, Field, Key, Record},
    value::{Kind, Value},
};

#[derive(Default)]
pub struct AuditQuery<'a> {
    pub entity: Option<&'static Entity>,
    pub key: Option<Key>,
    /// An email or a user's id.
    pub actor: Option<&'a str>,
    pub client: Option<&'a str>,
    pub change_id: Option<Uuid>,
    pub since: Option<Timestamp>,
    pub newest_first: bool,
    pub limit: usize,
    pub cursor: Option<&'a str>,
}

impl Cx {
    pub(crate) async fn read_audit(&self, query: AuditQuery<'_>) -> Result<Json> {
        let seq = || entry_column("seq");
        let after = query.cursor.map(|cursor| self.open_cursor(cursor)).transpose()?;
        let actor = match query.actor {
            Some(actor) => Some(self.actor_id(actor).await?),
            None => None,
        };
        let conditions = [
            self.db().settled_audit_number().await?.map(|settled| seq().lte(settled)),
            after.map(|after| if query.newest_first { seq().lt(after) } else { seq().gt(after) }),
            query.entity.map(|entity| entry_column("entity").eq(entity.lineage)),
            query
                .entity
                .zip(query.key.as_ref())
                .map(|(entity, key)| entry_column("record_key").eq(key_text(entity, key))),
            actor.map(|id| entry_column("actor_id").eq(id)),
            query.client.map(|client| entry_column("client").eq(client)),
            query.change_id.map(|id| entry_column("change_id").eq(id)),
            query.since.map(|since| entry_column("at").gte(since)),
            Some(self.visible_in_audit(query.entity)),
        ];
        let order = if query.newest_first { sea_query::Order::Desc } else { sea_query::Order::Asc };
        let mut entries =
            self.stored_entries(Sql::all(conditions.into_iter().flatten().collect()), order, query.limit + 1).await?;
        let found = entries.len();
        entries.truncate(query.limit);

        let mut shown = self.present(&entries).await?;
        if self.is_tool_call() {
            budget::fit_page(&mut shown, budget::fit_item);
        }
        let last = shown.len().checked_sub(1).map(|last| self.cursor_at(entries[last].seq, entries[last].change_id));
        let note = budget::page_note("audit entries", shown.len(), entries.len()).filter(|_| self.is_tool_call());
        let next_cursor = last.clone().filter(|_| shown.len() < found);
        let mut page =
            json!({"entries": shown, "next_cursor": next_cursor, "last_cursor": last.as_deref().or(query.cursor)});
        if let Some(note) = note {
            page["_note"] = note.into();
        }
        Ok(page)
    }

    /// The number up to which the audit can be read without missing an entry that commits later.
    pub(crate) async fn last_audit_number(&self) -> Result<i64> {
        Ok(match self.db().settled_audit_number().await? {
            Some(settled) => settled,
            None => {
                self.db().one("SELECT COALESCE(max(seq), 0) FROM onefold_audit", Vec::new()).await?.unwrap_or_default()
            }
        })
    }

    /// Some of the entries after one number and up to another, with their numbers, and the number read up to.
    pub(crate) async fn audit_between(
        &self,
        only: &[&'static Entity],
        after: i64,
        last: i64,
    ) -> Result<(Vec<(i64, Map<String, Json>)>, i64)> {
        // The span bounds the work of one statement, however few entries the caller may see.
        let (last, mut most) = (Ord::min(last, after + 10_000), 200);
        let named = (!only.is_empty()).then(|| entry_column("entity").is_in(only.iter().map(|entity| entity.lineage)));
        let conds = [entry_column("seq").gt(after), entry_column("seq").lte(last), self.visible_in_audit(None)];
        let cond = Sql::all(conds.into_iter().chain(named).collect());
        let entries = loop {
            match self.stored_entries(cond.clone(), sea_query::Order::Asc, most).await {
                Err(error) if super::is_too_heavy(&error) && most > 1 => most /= 2,
                entries => break entries?,
            }
        };
        let reached = entries.last().map_or(last, |entry| entry.seq);
        let shown = self.present(&entries).await?;
        Ok((entries.iter().map(|entry| entry.seq).zip(shown).collect(), reached))
    }

    /// The condition on an entry that the caller may see it.
    pub(super) fn visible_in_audit(&self, only: Option<&'static Entity>) -> Expr {
        let (view, sql) = (self.callers_view(), Sql::new(self.db().dialect()));
        let entities = view
            .entities()
            .filter(|entity| view.may(entity, Action::Read) && only.is_none_or(|only| only.name == entity.name));
        let literal = |text: String| Expr::Constant(text.into());
        if view.is_admin() {
            let granted = view
                .only_tenant()
                .map(|only| entry_column("tenant_id").is_null().or(entry_column("tenant_id").eq(only)));
            return Sql::all(
                [entry_column("entity").is_in(entities.map(|entity| literal(entity.lineage.into())))]
                    .into_iter()
                    .chain(granted)
                    .collect(),
            );
        }
        let never = Expr::Constant(false.into());
        // `CASE`, because PostgreSQL may evaluate the arms of an `OR` in any order, and so cast another entity's key.
        let cases = entities.fold(CaseStatement::new().case(never.clone(), never.clone()), |cases, entity| {
            let record_passes = |cond: &Cond| {
                sql.exists(entity, &[], cond, |alias| {
                    let parts = entity.key_fields().enumerate().map(|(at, field)| {
                        Expr::col((alias.clone(), field.name)).eq(sql.dialect.key_part(
                            entry_column("record_key"),
                            at,
                            &field.kind,
                        ))
                    });
                    // A later record with the same key does not inherit this one's history.
                    Sql::all(
                        parts.chain([Expr::col((alias.clone(), "created_at")).eq(entry_column("born_at"))]).collect(),
                    )
                })
            };
            let shows_a_difference = entity.data_fields().filter_map(|field| {
                let mask = Some(view.mask(entity, field)).filter(|mask| !mask.is(false))?;
                let without = Func::cust("replace").args([
                    entry_column("fields"),
                    literal(format!(",{},", field.lineage)),
                    literal(String::new()),
                ]);
                let touched = entry_column("fields").ne(without);
                Some(if mask.is(true) { touched } else { touched.and(record_passes(&mask)) })
            });
            let is_no_update = entry_column("action").ne(literal("update".into()));
            let visible = record_passes(&view.readable(entity))
                .and(Sql::any([is_no_update].into_iter().chain(shows_a_difference).collect()));
            cases.case(entry_column("entity").eq(literal(entity.lineage.into())), visible)
        });
        cases.finally(never).into()
    }

    /// The entries as callers see them: with only the fields that the caller may read now, and could have then.
    async fn present(&self, entries: &[Stored]) -> Result<Vec<Map<String, Json>>> {
        let view = self.callers_view();
        let mut sights: HashMap<_, Record> = HashMap::new();
        for entity in
            view.entities().filter(|entity| entity.fields.iter().any(|field| field.read.is_some()) && !view.is_admin())
        {
            let keys = entries.iter().filter(|entry| entry.entity.name == entity.name).map(|entry| &entry.key);
            let wanted = |field: &Field| field.read.is_some() || entity.key.contains(&field.index);
            let found = self.fetch(&Select::visible(&view, entity, wanted, Cond::keys(entity, keys))).await?;
            sights.extend(found.into_iter().map(|record| (record.identity(), record)));
        }
        let emails = self.emails(entries.iter().filter_map(|entry| entry.actor_id)).await?;

        let (mut past, mut presented) = (Past::new(self), Vec::new());
        for entry in entries {
            let (entity, id) = (entry.entity, entry.entity.format_id(&entry.key));
            let sight = sights.get(&(entity.name, id.clone()));
            let readable = entity.fields.iter().filter(|field| {
                view.mask(entity, field).is(true) || sight.is_some_and(|seen| seen.cell(field).is_some())
            });
            let readable: Vec<_> = readable.collect();
            let hidden =
                [past.hidden(entry, Side::Before, &readable).await?, past.hidden(entry, Side::After, &readable).await?];
            let side = |values: &Option<Map<String, Json>>, hidden: &[&Field]| {
                let shown = readable.iter().filter(|field| hidden.iter().all(|hidden| hidden.index != field.index));
                values.as_ref().map(|values| {
                    let named = shown.flat_map(|field| {
                        field.names().filter_map(|name| Some((name.to_owned(), values.get(field.lineage)?.clone())))
                    });
                    named.collect::<Map<_, _>>()
                })
            };
            let shows_state = |name: &String| {
                let has = |fields: &[&Field]| {
                    fields.iter().any(|field| field.transitions.iter().any(|each| each.name == name))
                };
                has(&readable) && !has(&hidden.concat())
            };
            let actor = entry.actor_id.map(|id| emails.get(&id).cloned().unwrap_or_else(|| id.to_string()));
            let mut shown = crate::object(json!({
                "change_id": entry.change_id,
                "at": Kind::Timestamp.to_json(&Value::Timestamp(entry.at)),
                "entity": entity.name,
                "id": id,
                "action": entry.action,
                "actor": actor,
                "client": entry.client,
                "surface": entry.surface,
                "operation": entry.operation,
                "before": side(&entry.before, &hidden[0]),
                "after": side(&entry.after, &hidden[1]),
            }));
            let secrets: Vec<_> = entry.secrets().filter(|_| view.is_admin()).map(|field| field.name).collect();
            let extras = [
                ("tenant_id", entry.tenant_id.map(|id| json!(id))),
                ("transition", entry.transition.clone().filter(shows_state).map(Json::from)),
                ("masked", hidden.iter().any(|side| !side.is_empty()).then_some(json!(true))),
                ("secrets", (!secrets.is_empty()).then(|| json!(secrets))),
                ("erased", entry.erased.then_some(json!(true))),
            ];
            shown.extend(extras.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
            presented.push(shown);
        }
        Ok(presented)
    }

    fn users(&self) -> Result<(&'static Entity, &'static Field)> {
        let users = self.view().registry.entity("user").and_then(|users| Some((users, users.field("email")?)));
        users.ok_or_else(|| Error::internal("the user entity is missing"))
    }

    /// The emails of those among these users that the caller may see.
    async fn emails(&self, ids: impl Iterator<Item = Uuid>) -> Result<HashMap<Uuid, String>> {
        let (users, email) = self.users()?;
        let keys: Vec<Key> = ids.map(|id| vec![Value::Uuid(id)]).collect();
        let found =
            self.fetch(&Select::visible(&self.callers_view(), users, |_| true, Cond::keys(users, &keys))).await?;
        Ok(found
            .iter()
            .filter_map(|user| Some((user.key().first()?.as_uuid()?, user.get(email).as_text()?.to_owned())))
            .collect())
    }

    /// The nil id, which matches nothing, stands for an email that the caller cannot look up.
    async fn actor_id(&self, actor: &str) -> Result<Uuid> {
        if let Ok(id) = actor.parse() {
            return Ok(id);
        }
        let (users, email) = self.users()?;
        let cond = self.callers_view().readable(users).and(Cond::same(email, &Value::Text(crate::case::lower(actor))));
        let found = self.fetch(&Select::keys(users, cond)).await?;
        Ok(found.first().and_then(|user| user.key().first()?.as_uuid()).unwrap_or_default())
    }

    /// Entry numbers are masked in cursors, since their gaps would tell how much happens out of the caller's sight.
    fn cursor_mask(&self, change_id: &[u8]) -> i64 {
        let digest = Sha256::new_with_prefix(&self.call.engine.seal_key).chain_update(change_id).finalize();
        digest.first_chunk().copied().map_or(0, i64::from_be_bytes)
    }

    pub(crate) fn cursor_at(&self, seq: i64, salt: Uuid) -> String {
        let salt = salt.as_bytes();
        URL_SAFE_NO_PAD.encode([salt, &(seq ^ self.cursor_mask(salt)).to_be_bytes()[..]].concat())
    }

    pub(crate) fn open_cursor(&self, cursor: &str) -> Result<i64> {
        let bytes = URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
        let seq = bytes
            .split_last_chunk()
            .map(|(change_id, masked)| i64::from_be_bytes(*masked) ^ self.cursor_mask(change_id));
        seq.filter(|seq| (0..1 << 48).contains(seq))
            .ok_or_else(|| Error::field("cursor", "Is not a cursor of the audit. Pass one unchanged, or leave it out."))
    }
}
