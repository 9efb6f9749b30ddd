//! Keeps references and unique keys sound, with messages that name the field and nothing that the caller may not see.

use std::collections::{BTreeMap, HashSet};

use sea_orm::sea_query::LockType;

use super::{
    rows::{insert_row, reload},
    sets::{Reference, is_known_absent},
};
use crate::{
    engine::{Work, fetch_records},
    schema::{Code, Error, FieldErrors, Hop, Record, Result, Source, Value, excerpt},
    sql::{Cond, Select},
};

fn dangling(hop: Hop, value: &Value) -> String {
    if !hop.is_by_id() {
        let names: Vec<_> = hop.pairs().map(|(_, there)| there.name).collect();
        return format!("No {} has this {}.", hop.target.name, names.join(" and "));
    }
    format!("No {} has the id {}.", hop.target.name, excerpt(&hop.here.kind.to_text(value)))
}

/// The references that a write sets or changes, leaving aside a record's reference to itself.
fn new_references<'a>(work: &Work, old: Option<&'a Record>, new: &'a Record) -> impl Iterator<Item = Hop> + use<'a> {
    work.view().registry.references(new.entity).filter(move |hop| {
        let tie = hop.tie(new);
        let is_itself = hop.target.name == new.entity.name && hop.reversed().tie(new) == tie;
        tie.is_some() && !is_itself && old.is_none_or(|old| hop.tie(old) != tie)
    })
}

/// The live records that a reference may name: those that the writer can see. What the runtime fills in needs
/// only to exist.
fn referable_records(work: &Work, hop: Hop) -> Cond {
    let is_filled_in = hop.here.source != Source::Given || hop.source.tenant == Some(hop.here.index);
    Cond::live(hop.target).and(if is_filled_in { Cond::TRUE } else { work.view().readable(hop.target) })
}

/// The new references that lead nowhere. Each record that one does lead to is locked against deletion.
pub async fn dangling_references(work: &Work, old: Option<&Record>, new: &Record) -> Result<Vec<Hop>> {
    let mut dangling = Vec::new();
    for hop in new_references(work, old, new) {
        let known = work.takes_sets.then(|| reference(work, hop, new));
        if known.as_ref().is_some_and(|known| is_referable(work, hop, known)) {
            continue;
        }
        let target = Select::keys(hop.target, Cond::beyond(hop, new).and(referable_records(work, hop)));
        if fetch_records(work, &target.locked(LockType::KeyShare)).await?.is_empty() {
            dangling.push(hop);
        } else if known.is_some() {
            work.state().known.referable.entry(hop.target.name).or_default().extend(known);
        }
    }
    Ok(dangling)
}

fn reference(work: &Work, hop: Hop, record: &Record) -> Reference {
    (hop.source.name, hop.here.name, work.view().under_rules(), record.tenant(), hop.tie(record).unwrap_or_default())
}

fn is_referable(work: &Work, hop: Hop, reference: &Reference) -> bool {
    work.state().known.referable.get(hop.target.name).is_some_and(|known| known.contains(reference))
}

/// For work in sets: finds at once which of the references of these records, of one entity, lead somewhere.
pub async fn look_up_references(work: &Work, records: &[Record]) -> Result<()> {
    let Some(first) = records.first().filter(|_| work.takes_sets) else { return Ok(()) };
    for hop in work.view().registry.references(first.entity).filter(|hop| hop.is_by_id()) {
        let alike = || records.iter().filter(|record| record.tenant() == first.tenant() && hop.tie(record).is_some());
        let tenant = hop.target.tenant_field().zip(first.tenant());
        let within = tenant.map_or(Cond::TRUE, |(field, id)| Cond::one_of(field, [Value::Uuid(id)]));
        let targets =
            Select::keys(hop.target, Cond::all([Cond::beyond_any(hop, alike()), within, referable_records(work, hop)]));
        let found = fetch_records(work, &targets.locked(LockType::KeyShare)).await?;
        let found: HashSet<_> = found.iter().map(|target| hop.reversed().tie(target)).collect();
        let sound: Vec<_> = alike()
            .filter(|record| found.contains(&hop.tie(record)))
            .map(|record| reference(work, hop, record))
            .collect();
        work.state().known.referable.entry(hop.target.name).or_default().extend(sound);
    }
    Ok(())
}

pub async fn check_references(work: &Work, old: Option<&Record>, new: &Record) -> Result<()> {
    let mut faults = FieldErrors::default();
    for hop in dangling_references(work, old, new).await? {
        faults.add(hop.here.name, dangling(hop, new.get(hop.here)));
    }
    faults.finish()
}

/// Checks the unique keys that a write touches: all of them, where there is no `old`.
pub async fn check_unique(work: &Work, old: Option<&Record>, new: &Record) -> Result<()> {
    let entity = new.entity;
    let mut faults = FieldErrors::default();
    for set in &entity.uniques {
        let fields: Vec<_> = set.iter().map(|index| &entity.fields[*index]).collect();
        if old.is_some_and(|old| fields.iter().all(|field| old.get(field) == new.get(field))) {
            continue;
        }
        let scope = entity.tenant_field().filter(|_| entity.tenanted);
        let compared: Vec<_> = fields.iter().copied().chain(scope).collect();
        if is_known_absent(work, new, &compared) {
            continue;
        }
        let same = Cond::all(compared.iter().map(|field| Cond::same(field, new.get(field))));
        let others = Cond::all([same, Cond::live(entity), Cond::key(entity, &new.key()).negate()]);
        if !fetch_records(work, &Select::keys(entity, others).limit(1)).await?.is_empty() {
            let known = work.view().known_fields(entity);
            let names: Vec<_> =
                fields.iter().map(|field| field.name).filter(|name| known.iter().any(|f| f.name == *name)).collect();
            if names.is_empty() {
                return Err(Error::conflict(format!("It clashes with another {}.", entity.name)));
            }
            for name in &names {
                faults.add(*name, format!("Another {} has the same {}.", entity.name, names.join(" and ")));
            }
        }
    }
    faults.finish_as(Code::Conflict)
}

/// Inserts a record, or says which of its values is taken.
pub async fn insert_or_explain(work: &Work, record: &mut Record, has_new_key: bool) -> Result<()> {
    let entity = record.entity;
    let key_was_given = record.key().iter().all(|part| !part.is_null());
    // In a table of others a clash would end the transaction, or replace a row.
    if !entity.mapping.is_owned {
        check_free(work, record, key_was_given).await?;
    }
    if insert_row(work, record, has_new_key).await? {
        return Ok(());
    }
    entity.generated_key().filter(|_| !key_was_given).into_iter().for_each(|key| record.unset(key));
    check_free(work, record, key_was_given).await?;
    Err(Error::conflict(format!("It clashes with another {}.", entity.name)).lost_race())
}

async fn check_free(work: &Work, record: &Record, key_was_given: bool) -> Result<()> {
    let entity = record.entity;
    if let Some(existing) = reload(work, record).await?.filter(|_| key_was_given) {
        let place = if existing.is_deleted() { ", in the bin; restore it instead" } else { "" };
        let mut faults = FieldErrors::default();
        entity
            .key_fields()
            .for_each(|field| faults.add(field.name, format!("Another {} with this key exists{place}.", entity.name)));
        return faults.finish_as(Code::Conflict);
    }
    check_unique(work, None, record).await
}

/// References that are checked in bulk, and may lead to records that come later in the same job.
#[derive(Default)]
pub struct LateReferences {
    /// By the entity and field that hold them and their tenant: each value, with where it first came up.
    open: BTreeMap<(&'static str, &'static str, Option<uuid::Uuid>), (Hop, OpenValues)>,
    /// How many were still open when the database was last asked.
    left_open: usize,
}

/// The number of a file in the job, and of a row in it.
type Place = (usize, u64);
type OpenValues = BTreeMap<String, (Value, Place)>;

impl LateReferences {
    fn len(&self) -> usize {
        self.open.values().map(|(_, values)| values.len()).sum()
    }

    pub async fn add(&mut self, work: &Work, created: Option<&Record>, place: Place) -> Result<()> {
        let Some(record) = created else { return Ok(()) };
        for hop in new_references(work, None, record) {
            if !hop.is_by_id() {
                check_references(work, None, record).await?;
                continue;
            }
            let (_, values) =
                self.open.entry((hop.source.name, hop.here.name, record.tenant())).or_insert((hop, BTreeMap::new()));
            let value = record.get(hop.here);
            values.entry(hop.there.kind.to_text(value)).or_insert_with(|| (value.clone(), place));
        }
        // Only once the number has doubled, so that those which stay open are not asked about again and again.
        if self.len() > 2 * self.left_open + 5_000 { self.settle(work).await } else { Ok(()) }
    }

    /// Forgets the references that lead somewhere by now.
    async fn settle(&mut self, work: &Work) -> Result<()> {
        for ((.., tenant), (hop, values)) in &mut self.open {
            let tenant = hop.target.tenant_field().zip(*tenant);
            let within = tenant
                .map_or(Cond::TRUE, |(field, id)| Cond::one_of(field, [Value::Uuid(id)]))
                .and(referable_records(work, *hop));
            let wanted: Vec<Value> = values.values().map(|(value, _)| value.clone()).collect();
            let mut found = HashSet::new();
            for batch in wanted.chunks(1_000) {
                let targets = Select::keys(hop.target, Cond::one_of(hop.there, batch.to_vec()).and(within.clone()));
                found.extend(fetch_records(work, &targets.locked(LockType::KeyShare)).await?.iter().map(Record::id));
            }
            values.retain(|id, _| !found.contains(id));
        }
        self.open.retain(|_, (_, values)| !values.is_empty());
        self.left_open = self.len();
        Ok(())
    }

    /// The references that still lead nowhere.
    pub async fn finish(mut self, work: &Work) -> Result<Vec<(Place, Error)>> {
        self.settle(work).await?;
        let mut open: Vec<_> =
            self.open.values().flat_map(|(hop, values)| values.values().map(move |found| (*hop, found))).collect();
        open.sort_by_key(|(_, (_, place))| *place);
        Ok(open
            .into_iter()
            .map(|(hop, (value, place))| (*place, Error::field(hop.here.name, dangling(hop, value))))
            .collect())
    }
}
