//! What a call would do, for a person to say yes to.

/// Records that one sentence names; the rest are counted.
pub const NAMED: usize = 5;

/// Why a write with an approval was not made.
pub const CHANGED: &str = "The records have changed since this was shown";

/// "a, b and 3 more".
pub fn enumerate(names: Vec<String>) -> String {
    enumerate_of(names.len(), names)
}

fn enumerate_of(count: usize, mut names: Vec<String>) -> String {
    let more = count - names.len().min(NAMED);
    names.truncate(NAMED);
    names.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

#[derive(Clone, Debug)]
pub struct PlannedWrite {
    pub action: String,
    pub entity: String,
    /// Its id, and its label if it has one.
    pub record: String,
}

#[derive(Clone, Debug, Default)]
pub struct Confirmation {
    /// Those that the caller may see, in the order in which they are made.
    pub writes: Vec<PlannedWrite>,
    /// By entity and action: how many more there are, in a change too large to list.
    pub unlisted: Vec<((&'static str, &'static str), usize)>,
    /// Sentences about the values of some of them.
    pub differences: Vec<String>,
    /// The other service that makes them.
    pub service: Option<String>,
    pub notes: Vec<String>,
    pub is_irreversible: bool,
    /// The call came with an approval that no longer fits.
    pub is_stale: bool,
    /// Sent with the yes, it binds the call to just these writes.
    pub approval: Option<String>,
}

impl Confirmation {
    fn effect(&self) -> String {
        let mut groups: indexmap::IndexMap<_, (usize, Vec<String>)> = Default::default();
        for PlannedWrite { action, entity, record } in self.writes.iter().rev() {
            groups.entry((action.as_str(), entity.as_str())).or_default().1.push(record.clone());
        }
        self.unlisted
            .iter()
            .for_each(|((entity, action), count)| groups.entry((action, entity)).or_default().0 += count);
        let clauses = groups.into_iter().map(|((action, entity), (unlisted, mut names))| {
            // Deletes are made in reverse already.
            if !matches!(action, "delete" | "purge") {
                names.reverse();
            }
            let count = names.len() + unlisted;
            let examples = if names.is_empty() { String::new() } else { format!(" ({})", enumerate_of(count, names)) };
            format!("{action} {count} {entity} record{}{examples}", if count == 1 { "" } else { "s" })
        });
        let clauses: Vec<_> = clauses.collect();
        if clauses.is_empty() { "change no record that you can see".into() } else { clauses.join("; ") }
    }

    /// What would happen, in words.
    pub fn consequence(&self) -> String {
        let subject = self.service.as_ref().map_or("This".into(), |service| format!("In the service {service} this"));
        let finality = if self.is_irreversible { " It cannot be undone." } else { "" };
        let effect = (!self.writes.is_empty() || self.notes.is_empty())
            .then(|| format!("{subject} would {}.{finality}", self.effect()));
        effect.iter().chain(&self.differences).chain(&self.notes).map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}
