//! A digest of a change's effects, to tell whether a later run of the same call has the same ones.
//!
//! It is taken field by field, so that it can leave out those that differ from run to run on the same data, such as the
//! time. It takes the writes in any order, and in parts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::{
    engine::{JournalEntry, Work},
    schema::{Action, Field, Record, digest},
};

/// New records that later writes can refer to by their place. Only an import makes more, and its rows cannot know them.
const KNOWN_BY_PLACE: usize = 100_000;

#[derive(Default)]
pub struct Fingerprint {
    /// A record whose key the call makes is known by its place among those.
    places: HashMap<(&'static str, String), usize>,
    made: usize,
    /// Sums of keyed hashes: of the writes themselves, and of their values by `entity.field`.
    writes: u128,
    values: BTreeMap<String, u128>,
}

fn has_new_key(entry: &JournalEntry, record: &Record) -> bool {
    entry.action == Action::Create && record.entity.generated_key().is_some()
}

impl Fingerprint {
    /// Takes each write with its record as it is seen. What is hidden there does not count.
    pub fn add<'a>(&mut self, work: &Work, writes: impl Iterator<Item = (&'a JournalEntry, &'a Record)> + Clone) {
        let mut place = self.made;
        for (_, seen) in writes.clone().filter(|(entry, seen)| has_new_key(entry, seen)) {
            if self.made < KNOWN_BY_PLACE {
                self.places.insert(seen.identity(), self.made);
            }
            self.made += 1;
        }
        let hash = |value: Json| {
            let hash = Sha256::new_with_prefix(&work.engine().seal_key).chain_update(value.to_string()).finalize();
            hash.first_chunk().copied().map_or(0, u128::from_be_bytes)
        };
        for (entry, seen) in writes {
            let (entity, is_new) = (seen.entity, has_new_key(entry, seen));
            let which = match entry.action {
                Action::Create if is_new => json!(place),
                Action::Create => Json::Null,
                _ => entity.key_fields().map(|field| self.value(seen, field)).collect(),
            };
            place += usize::from(is_new);
            // No secret is shown, so the one that is replaced counts as part of the write.
            let secrets = entry.blind.iter().filter(|field| field.is_secret());
            let replaced: Vec<_> = secrets.filter_map(|field| entry.before.as_ref()?.get(field).as_text()).collect();
            let write = json!([entity.name, entry.verb(), which, replaced]);
            self.writes = self.writes.wrapping_add(hash(write.clone()));
            // Another program's change of any field shows in the version.
            if let Some(before) = entry.before.as_ref().filter(|_| !entity.mapping.is_owned) {
                let sum = self.values.entry(format!("{}.version", entity.name)).or_default();
                *sum = sum.wrapping_add(hash(json!([write, before.version()])));
            }
            // Two runs in one transaction would not show that a default or a trigger follows the time.
            let filled = entry.after.as_ref().map_or(&[][..], |after| &after.filled);
            for (at, side) in entry.values().into_iter().enumerate() {
                let Some(side) = side.map(Record::abridged) else { continue };
                let is_made = |field: &Field| (is_new && entity.key == [field.index]) || filled.contains(&field.index);
                for field in entity
                    .fields
                    .iter()
                    .filter(|field| side.cell(field).and(seen.cell(field)).is_some() && !is_made(field))
                {
                    let value = hash(json!([write, at, self.value(&side, field)]));
                    let sum = self.values.entry(format!("{}.{}", entity.name, field.name)).or_default();
                    *sum = sum.wrapping_add(value);
                }
            }
        }
    }

    fn value(&self, record: &Record, field: &Field) -> Json {
        let is_key = record.entity.key == [field.index];
        let named = field.reference.as_ref().map(|reference| reference.target).or(is_key.then_some(record.entity.name));
        match named.and_then(|entity| self.places.get(&(entity, field.kind.to_text(record.get(field))))) {
            Some(place) => json!({"created": place}),
            None => field.kind.to_json(record.get(field)),
        }
    }

    /// The digest, and after it the fields that it leaves out: those that differ in a `second` run.
    pub fn token(&self, second: &Self) -> String {
        let varying = self.values.iter().filter(|(name, sum)| second.values.get(*name) != Some(sum));
        self.token_without(&varying.map(|(name, _)| name.as_str()).collect())
    }

    fn token_without(&self, varying: &BTreeSet<&str>) -> String {
        let values = self.values.iter().map(|(name, sum)| (name, (!varying.contains(name.as_str())).then_some(sum)));
        let digest = digest(&format!("{} {:?}", self.writes, values.collect::<Vec<_>>()));
        varying.iter().fold(digest, |token, name| format!("{token}~{name}"))
    }

    pub fn matches(&self, token: &str) -> bool {
        self.token_without(&token.split('~').skip(1).collect()) == token
    }
}
