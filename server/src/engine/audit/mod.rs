//! Reads the audit: an entry is visible under its record's present rules, and its values under those of their time.

mod past;
mod stored;

use std::collections::HashMap;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
pub(super) use past::{Past, Side};
use sea_orm::sea_query::{CaseStatement, Expr, ExprTrait, Func, Order};
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};
pub(super) use stored::{Stored, entry_column};
use uuid::Uuid;

use super::{Cx, budget, journal::key_text};
use crate::{
    Error, Result, Timestamp, limits,
    query::{Cond, Select, Sql},
    registry::{Action, Entity, Field, Key, Record},
    value::{Kind, Value},
};

/// Entries that are looked at in their order, and records whose entries are looked up by key.
const NEAR: i64 = 2_000;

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
        ];
        // Whoever reads on from a cursor must not pass an entry that commits later. One record's entries commit in order.
        let is_followed = !query.newest_first && query.key.is_none() && query.change_id.is_none();
        let settled = if is_followed { self.db().settled_audit_number().await? } else { None };
        let mut entries =
            self.find_entries(&query, Sql::all(conditions.into_iter().flatten().collect()), after).await?;
        let found = entries.len();
        entries.retain(|entry| settled.is_none_or(|settled| entry.seq <= settled));
        let is_held_up = entries.len() < found.min(query.limit);
        entries.truncate(query.limit);
        self.load_values(&mut entries, limits::AUDIT_PAGE_BYTES).await?;

        let mut shown = self.present(&entries).await?;
        if self.is_tool_call() {
            budget::fit_page(&mut shown, budget::fit_item);
        }
        let last = shown.len().checked_sub(1).map(|last| self.cursor_at(entries[last].seq, entries[last].change_id));
        let last =
            last.or(query.cursor.map(str::to_owned)).or_else(|| is_held_up.then(|| self.cursor_at(0, Uuid::nil())));
        let note = match is_held_up {
            true => Some("More entries follow a change that is still being committed. Go on with next_cursor.".into()),
            false => budget::page_note("audit entries", shown.len(), entries.len()).filter(|_| self.is_tool_call()),
        };
        let next_cursor = last.clone().filter(|_| shown.len() < found);
        let mut page = json!({"entries": shown, "next_cursor": next_cursor, "last_cursor": last});
        if let Some(note) = note {
            page["_note"] = note.into();
        }
        Ok(page)
    }

    /// One more than a page of the entries that pass `cond` and that the caller may see, without their values.
    async fn find_entries(&self, query: &AuditQuery<'_>, cond: Expr, after: Option<i64>) -> Result<Vec<Stored>> {
        let (view, most) = (self.callers_view(), query.limit + 1);
        let find = |only: Option<&'static Entity>, narrower: Option<Expr>| {
            let cond =
                Sql::all([cond.clone()].into_iter().chain(narrower).chain([self.visible_in_audit(only)]).collect());
            self.bare_entries(cond, if query.newest_first { Order::Desc } else { Order::Asc }, most)
        };
        if view.is_admin() || query.key.is_some() || query.change_id.is_some() {
            return find(query.entity, None).await;
        }
        // Someone who sees much of the audit fills a page from the next few entries.
        let near = match (query.newest_first, after) {
            (false, after) => entry_column("seq").lte(after.unwrap_or_default() + NEAR),
            (true, Some(after)) => entry_column("seq").gte(after - NEAR),
            (true, None) => {
                entry_column("seq").gte(Expr::cust(format!("(SELECT max(seq) - {NEAR} FROM onefold_audit)")))
            }
        };
        let mut entries = find(query.entity, Some(near)).await?;
        if entries.len() == most {
            return Ok(entries);
        }
        // For anyone else it is quicker to start from their records.
        entries.clear();
        for entity in view.entities().filter(|entity| query.entity.is_none_or(|only| only.name == entity.name)) {
            let own = self.fetch(&Select::keys(entity, view.readable(entity)).limit(NEAR as usize)).await?;
            let of_entity = entry_column("entity").eq(entity.lineage);
            let narrower = match own.len() as i64 {
                0 => continue,
                NEAR => of_entity,
                _ => of_entity
                    .and(entry_column("record_key").is_in(own.iter().map(|record| key_text(entity, &record.key())))),
            };
            entries.extend(find(Some(entity), Some(narrower)).await?);
        }
        entries.sort_by_key(|entry| if query.newest_first { -entry.seq } else { entry.seq });
        entries.truncate(most);
        Ok(entries)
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
        let last = Ord::min(last, after + 10_000);
        let named = (!only.is_empty()).then(|| entry_column("entity").is_in(only.iter().map(|entity| entity.lineage)));
        let conds = [entry_column("seq").gt(after), entry_column("seq").lte(last), self.visible_in_audit(None)];
        let cond = Sql::all(conds.into_iter().chain(named).collect());
        let mut entries = self.bare_entries(cond, Order::Asc, 200).await?;
        self.load_values(&mut entries, 1 << 20).await?;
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
                ("truncated", entry.is_too_large().then_some(json!(true))),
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
