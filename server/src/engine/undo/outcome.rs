//! Checks the references once all the reverse writes are made, since their order need not keep them sound.

use std::collections::{BTreeMap, HashMap};

use sea_orm::sea_query::{LockType, Order};

use crate::{
    engine::{
        Origin, Work, about, bare_entries, check_references, check_still_referable, dangling_references, fetch_lightly,
        fetch_records, look_up_references, reload, remove_record, still_referred_to, visible_part,
    },
    schema::{Entity, Hop, OnDelete, Record, Result, Value, limits},
    sql::{Cond, Select},
};

/// A record that the undo wrote.
struct Touched {
    /// As it was when the undo began, if its row was there.
    first: Option<Record>,
    /// As one of the reverse writes had it.
    last: Record,
    /// Whether the caller's own rights allowed a write to it.
    by_right: bool,
    /// Whether no further write to it follows.
    is_final: bool,
}

/// The records whose references have yet to be found sound.
#[derive(Default)]
pub struct Unchecked {
    records: BTreeMap<(&'static str, String), Touched>,
    /// How many were left when the database was last asked.
    left: usize,
}

impl Unchecked {
    pub fn add(
        &mut self,
        identity: (&'static str, String),
        first: Option<Record>,
        last: Record,
        by_right: bool,
        is_final: bool,
    ) {
        let new = || Touched { first: first.map(Record::abridged), last: last.abridged(), by_right, is_final };
        let known = self.records.entry(identity).or_insert_with(new);
        (known.by_right, known.is_final) = (known.by_right || by_right, is_final);
    }

    /// Forgets those that are sound by now. If a later write breaks a reference, the record at its other end shows it.
    pub async fn drop_sound(&mut self, work: &Work) -> Result<()> {
        // Only once the number has doubled, so that those which stay are not asked about again and again.
        if self.records.len() > 2 * self.left {
            self.drop_sound_among(work, |each| each.is_final).await
        } else {
            Ok(())
        }
    }

    async fn drop_sound_among(&mut self, work: &Work, wanted: fn(&Touched) -> bool) -> Result<()> {
        let asked: Vec<_> = self.records.values().filter(|each| wanted(each)).collect();
        let mut sound = Vec::new();
        for alike in asked.chunk_by(|a, b| a.last.entity.name == b.last.entity.name) {
            for some in alike.chunks(limits::SET) {
                sound.extend(sound_among(work, some).await?);
                work.end_sets().await?;
            }
        }
        sound.iter().for_each(|identity| drop(self.records.remove(identity)));
        self.left = self.records.len();
        Ok(())
    }

    /// Fails with what is wrong about the first that is not sound.
    pub async fn check(mut self, work: &Work) -> Result<()> {
        self.drop_sound_among(work, |_| true).await?;
        for Touched { first, last, by_right, .. } in self.records.values() {
            match reload(work, last).await? {
                Some(live) if !live.is_deleted() => {
                    check_still_referable(work, &live).await?;
                    if *by_right {
                        check_references(work, first.as_ref(), &live)
                            .await
                            .map_err(|error| error.during("This cannot be undone"))?;
                    }
                }
                binned => check_unreferenced(work, last, binned.is_none()).await?,
            }
        }
        Ok(())
    }
}

fn referrers_of(work: &Work, entity: &'static Entity) -> impl Iterator<Item = Hop> + use<> {
    let referrers = work.view().registry.referrers(entity);
    referrers.filter(|(_, on_delete)| *on_delete != OnDelete::Database).map(|(hop, _)| hop)
}

/// Takes records of one entity.
async fn sound_among(work: &Work, some: &[&Touched]) -> Result<Vec<(&'static str, String)>> {
    let entity = some[0].last.entity;
    if entity.relations.is_empty() {
        return Ok(some.iter().map(|each| each.last.identity()).collect());
    }
    let keys: Vec<_> = some.iter().map(|each| each.last.key()).collect();
    let (binned, live): (Vec<_>, Vec<_>) =
        fetch_lightly(work, &Select::whole(entity, Cond::keys(entity, &keys)), &mut 0)
            .await?
            .into_iter()
            .partition(Record::is_deleted);
    let mut touched: HashMap<_, _> = some.iter().map(|each| (each.last.id(), *each)).collect();
    let (system, mut sound) = (work.system(), Vec::new());
    look_up_references(&system, &live).await?;
    if some.iter().any(|each| each.by_right) {
        look_up_references(work, &live).await?;
    }
    for record in &live {
        let Some(Touched { first, by_right, .. }) = touched.remove(&record.id()) else { continue };
        if dangling_references(&system, None, record).await?.is_empty()
            && (!by_right || dangling_references(work, first.as_ref(), record).await?.is_empty())
        {
            sound.push(record.identity());
        }
    }
    let binned = binned.iter().filter_map(|record| touched.remove(&record.id())).map(|each| &each.last).collect();
    let gone = touched.into_values().map(|each| &each.last).collect();
    for (removed, is_gone) in [(binned, false), (gone, true)] as [(Vec<_>, _); 2] {
        let mut is_free = true;
        for hop in referrers_of(work, entity) {
            let among = if is_gone { Cond::TRUE } else { Cond::live(hop.target) };
            let referrers = Select::keys(hop.target, Cond::beyond_any(hop, removed.iter().copied()).and(among));
            is_free = is_free && fetch_records(work, &referrers.limit(1)).await?.is_empty();
        }
        sound.extend(removed.into_iter().filter(|_| is_free).map(Record::identity));
    }
    Ok(sound)
}

/// Nothing live may refer to a record in the bin, and nothing at all to one whose row is gone.
async fn check_unreferenced(work: &Work, record: &Record, is_gone: bool) -> Result<()> {
    for hop in referrers_of(work, record.entity) {
        let referrers = Cond::beyond(hop, record).and(if is_gone { Cond::TRUE } else { Cond::live(hop.target) });
        while let Some(referrer) =
            fetch_records(work, &Select::whole(hop.target, referrers.clone()).locked(LockType::Update).limit(1))
                .await?
                .pop()
        {
            if !was_unmade(work, &referrer, record).await? {
                return Err(still_referred_to(work, hop, &referrers).await?.during("This cannot be undone"));
            }
            let derived = work.system().with_origin(Origin { derived: true, ..Origin::default() });
            remove_record(&derived, &referrer, None, visible_part(work, &work.persons_view(), &referrer).await?)
                .await?;
            Box::pin(check_unreferenced(work, &referrer, true)).await?;
        }
    }
    Ok(())
}

/// Whether a record came after `parent`, and is in the bin only because an undo took it back. Such a one goes
/// with its parent's row; what someone deleted themselves is theirs to restore.
async fn was_unmade(work: &Work, record: &Record, parent: &Record) -> Result<bool> {
    if !record.is_deleted() || record.born_at() < parent.born_at() {
        return Ok(false);
    }
    let latest = bare_entries(work, about(record.entity, &record.key()), Order::Desc, 1).await?.pop();
    let is_own = record.entity.updated_at().is_some_and(|field| *record.get(field) == Value::Timestamp(work.now()));
    Ok(is_own || latest.is_some_and(|entry| entry.operation == work.unit.operation))
}
