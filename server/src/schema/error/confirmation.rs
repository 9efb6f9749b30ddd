//! What a call would do, for a person to say yes to.

/// Records that one sentence names; the rest are counted.
pub const NAMED: usize = 5;

/// Why a write with an approval was not made.
pub const CHANGED: &str = "The records have changed since this was shown";

/// "a, b and 3 more".
pub fn enumerate(mut names: Vec<String>) -> String {
    let more = names.len().saturating_sub(NAMED);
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
        let mut groups: indexmap::IndexMap<_, Vec<String>> = Default::default();
        for PlannedWrite { action, entity, record } in self.writes.iter().rev() {
            groups.entry((action.as_str(), entity)).or_default().push(record.clone());
        }
        let clauses = groups.into_iter().map(|((action, entity), mut names)| {
            // Deletes are made in reverse already.
            if !matches!(action, "delete" | "purge") {
                names.reverse();
            }
            let plural = if names.len() == 1 { "" } else { "s" };
            format!("{action} {} {entity} record{plural} ({})", names.len(), enumerate(names))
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
