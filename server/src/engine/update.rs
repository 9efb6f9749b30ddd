//! Updates a record, and moves it through its state machines.

use serde_json::{Map, Value as Json};

use super::{Cx, cx::Origin, hooks::check_together};
use crate::{
    Code, Error, Result,
    error::Faults,
    query::Change,
    registry::{Action, Entity, Field, Record, Rule, Source, Transition},
    spelling,
    value::Value,
};

#[derive(Clone, Copy)]
pub struct Edit<'a> {
    pub data: &'a Map<String, Json>,
    pub transition: Option<&'a str>,
}

impl Cx {
    /// Takes the whole locked record, and gives the whole stored one.
    pub(crate) async fn update_record(&self, old: Record, edit: Edit<'_>) -> Result<Record> {
        let (entity, view) = (old.entity, self.view());
        view.need_scope(Action::Update)?;
        if (edit.transition.is_none() || !edit.data.is_empty()) && !view.may(entity, Action::Update) {
            return Err(self.refusal(Action::Update, &old));
        }

        let seen = self.masked(&view, &old).await?;
        let mut faults = Faults::default();
        let (mut new, mut written) = (old.clone(), Vec::new());
        for (field, value) in self.read_data(entity, edit.data, Some(&seen), &mut faults).await? {
            // Sending back what one has read is no write. A hidden value is never compared, since the answer would tell.
            if seen.cell(field) == Some(&value) {
                continue;
            } else if !field.transitions.is_empty() {
                return Err(self.off_the_machine(&old, "It changes only by a transition.", field).await?);
            } else if !entity.can_update(field) {
                let why =
                    if field.source == Source::Given { "Cannot be changed once set." } else { "Is set by the server." };
                faults.add(field.name, why);
            }
            new.set(field, value);
            written.push(field);
        }
        faults.finish()?;

        let mut origin = self.origin;
        let edited = new.clone();
        if let Some(name) = edit.transition {
            let (field, transition) = self.transition_named(entity, name)?;
            if !old.get(field).as_text().is_some_and(|state| transition.from.contains(&state)) {
                return Err(self
                    .off_the_machine(&old, &format!("`{name}` starts from {}.", transition.from.join(" or ")), field)
                    .await?);
            }
            new.set(field, Value::Text(transition.to.to_owned()));
            if !self.passes(&transition.access, &old, &new).await? {
                let sentence = format!("You may not {name} {}.", old.title());
                return Err(view.refusal(format!("{sentence} {}", self.possible_moves(&old, field).await?)));
            }
            origin.transition = Some(transition.name);
        }
        let is_plain_update = edit.transition.is_none() || !written.is_empty();
        if is_plain_update {
            self.authorize_update(&old, &edited, &written).await?;
        }
        self.check_references(Some(&old), &new).await?;

        written.retain(|field| seen.cell(field).is_none());
        let new = self.with_origin(origin).store_update(&old, new, written).await?;
        // Where the rule follows relations, the write itself may have changed what it finds.
        if is_plain_update && new.version() != old.version() {
            self.check_stays_updatable(&old, if edit.transition.is_some() { &edited } else { &new }).await?;
        }
        Ok(new)
    }

    /// Whether writing this would change what the caller sees of the record.
    pub(crate) async fn would_change(&self, old: &Record, data: &Map<String, Json>) -> Result<bool> {
        let (seen, mut faults) = (self.masked(&self.view(), old).await?, Faults::default());
        let values = self.read_data(old.entity, data, Some(&seen), &mut faults).await?;
        faults.finish().map(|()| values.iter().any(|(field, value)| seen.cell(field) != Some(value)))
    }

    /// Makes the same edit to each of the locked records. A mistake in it is reported even if there are none.
    pub(crate) async fn update_each(
        &self,
        entity: &'static Entity,
        records: Vec<Record>,
        edit: Edit<'_>,
    ) -> Result<()> {
        let mut faults = Faults::default();
        let absolute =
            edit.data.iter().map(|(name, value)| match entity.fields.iter().find(|field| field.answers_to(name)) {
                Some(field)
                    if crate::value::Relative::parse(&field.kind, value).is_some()
                        && self.view().may_write(entity, field) =>
                {
                    None
                }
                _ => Some((name.clone(), value.clone())),
            });
        let absolute = absolute.flatten().collect();
        self.read_data(entity, &absolute, None, &mut faults).await?;
        faults.finish()?;
        edit.transition.map(|name| self.transition_named(entity, name)).transpose()?;
        for record in records {
            // A hook on an earlier record may have changed this one.
            self.shed().await?;
            let current =
                if entity.hooks.is_some() || record.is_abridged { self.reload(&record).await? } else { Some(record) };
            if let Some(old) = current.filter(|old| !old.is_deleted()) {
                let title = old.title();
                self.update_record(old, edit).await.map_err(|error| error.during(title))?;
            }
        }
        Ok(())
    }

    /// The update rule must hold before and after, and the record must stay in the caller's sight.
    pub(super) async fn authorize_update(&self, old: &Record, new: &Record, written: &[&'static Field]) -> Result<()> {
        let (entity, view) = (old.entity, self.view());
        let rule = view.rows(entity, Action::Update, Change::Actual { old: Some(old), new });
        if !self.holds(&rule, old).await? {
            return Err(self.refusal(Action::Update, old));
        }
        self.check_writable(written, Some(old), new).await?;
        self.check_stays_updatable(old, new).await
    }

    async fn check_stays_updatable(&self, old: &Record, new: &Record) -> Result<()> {
        let (entity, view) = (old.entity, self.view());
        let rule = view.rows(entity, Action::Update, Change::Actual { old: Some(old), new });
        if self.holds(&rule.and(view.readable(entity)), new).await? {
            return Ok(());
        }
        Err(view.refusal(format!("This change would take {} out of the records that you may update.", old.title())))
    }

    /// Runs the hooks and checks of an update that is allowed, and stores it. One that changes nothing is not
    /// stored, unless it wrote a `blind` field, which the writer cannot see: skipping it would tell them its value.
    pub(super) async fn store_update(
        &self,
        old: &Record,
        mut new: Record,
        blind: Vec<&'static Field>,
    ) -> Result<Record> {
        if old.differences(&new).is_empty() && blind.is_empty() {
            self.weigh(old)?;
            self.ledger().unchanged.push(old.clone());
            return Ok(new);
        }
        let asked = new.clone();
        self.before_write(Action::Update, Some(old), Some(&mut new)).await?;
        self.system().check_references(Some(&asked), &new).await?;
        check_together(&new)?;
        self.check_unique(Some(old), &new).await?;
        self.update_row(old, &mut new).await?;
        self.note_update(old, &new, blind);
        self.with_origin(Origin { transition: None, ..self.origin })
            .after_write(Action::Update, Some(old), Some(&mut new))
            .await?;
        Ok(new)
    }

    pub(super) async fn passes(&self, rule: &Rule, old: &Record, new: &Record) -> Result<bool> {
        self.holds(&self.view().passing(old.entity, rule, Action::Update, Change::Actual { old: Some(old), new }), old)
            .await
    }

    fn transition_named(&self, entity: &'static Entity, name: &str) -> Result<(&'static Field, &'static Transition)> {
        let view = self.view();
        let mut known = entity.transitions().filter(|(field, _)| !view.mask(entity, field).is(false));
        known.find(|(_, transition)| transition.name == name).ok_or_else(|| {
            let names: Vec<_> = view.transitions(entity).iter().map(|(_, transition)| transition.name).collect();
            Error::field("transition", spelling::unknown("transition", name, &names))
        })
    }

    async fn off_the_machine(&self, old: &Record, why: &str, field: &'static Field) -> Result<Error> {
        let mut faults = Faults::default();
        faults.add(field.name, format!("{why} {}", self.possible_moves(old, field).await?));
        Ok(faults.into_error(Code::Conflict))
    }

    /// The present state, and the moves from it that are open to the caller.
    async fn possible_moves(&self, old: &Record, field: &'static Field) -> Result<String> {
        let seen = self.masked(&self.view(), old).await?;
        let Some(state) = seen.get(field).as_text() else {
            return Ok(String::new());
        };
        let mut moves = Vec::new();
        for transition in field.transitions.iter().filter(|transition| transition.from.contains(&state)) {
            let mut new = old.clone();
            new.set(field, Value::Text(transition.to.to_owned()));
            if self.passes(&transition.access, old, &new).await? {
                moves.push(format!("{} (to {})", transition.name, transition.to));
            }
        }
        let moves = if moves.is_empty() { "none".to_owned() } else { moves.join(", ") };
        Ok(format!("It is now {state}. Transitions open to you: {moves}."))
    }
}
