//! Who may move a record through its state machine, and what they are told where they cannot.

use crate::{
    engine::{Work, holds, mask_fields},
    schema::{Code, Entity, Error, Field, FieldErrors, Operation, Record, Result, Transition, Value, spelling},
    sql::Change,
};

async fn may_move(work: &Work, transition: &Transition, old: &Record, new: &Record) -> Result<bool> {
    holds(work, &work.view().moving(old.entity, transition, Change::Actual { old: Some(old), new }), old).await
}

/// Sets the next state in `new`, if the record is in one that the transition starts from, and the caller may make it.
pub async fn move_on(
    work: &Work,
    (field, transition): (&'static Field, &Transition),
    old: &Record,
    new: &mut Record,
) -> Result<()> {
    let name = transition.name;
    if !old.get(field).as_text().is_some_and(|state| transition.from.contains(&state)) {
        let why = format!("`{name}` starts from {}.", transition.from.join(" or "));
        return Err(refuse_state(work, old, &why, field).await?);
    }
    new.set(field, Value::Text(transition.to.to_owned()));
    if may_move(work, transition, old, new).await? {
        return Ok(());
    }
    let sentence = format!("You may not {name} {}.", old.title());
    Err(work.view().refusal(format!("{sentence} {}", possible_moves(work, old, field).await?)))
}

pub fn check_owner(work: &Work, Transition { name, operation, .. }: &Transition) -> Result<()> {
    match operation.filter(|_| work.origin.operation != *operation) {
        Some(owner) => {
            Err(Error::field("transition", format!("`{name}` is made by the operation {owner}. Call that.")))
        }
        None => Ok(()),
    }
}

/// The operation that a transition of this name belongs to.
pub fn owner_of(work: &Work, entity: &'static Entity, name: &str) -> Result<Option<&'static Operation>> {
    Ok(transition_named(work, entity, name)?.1.operation.and_then(|name| work.view().registry.operation(name)))
}

pub fn transition_named(
    work: &Work,
    entity: &'static Entity,
    name: &str,
) -> Result<(&'static Field, &'static Transition)> {
    let view = work.view();
    let mut known = entity.transitions().filter(|(field, _)| !view.mask(entity, field).is(false));
    known.find(|(_, transition)| transition.name == name).ok_or_else(|| {
        let names: Vec<_> = view.transitions(entity).iter().map(|(_, transition)| transition.name).collect();
        Error::field("transition", spelling::unknown("transition", name, &names))
    })
}

pub async fn refuse_state(work: &Work, old: &Record, why: &str, field: &'static Field) -> Result<Error> {
    let mut faults = FieldErrors::default();
    faults.add(field.name, format!("{why} {}", possible_moves(work, old, field).await?));
    Ok(faults.into_error(Code::Conflict))
}

/// The present state, and the moves from it that are open to the caller.
async fn possible_moves(work: &Work, old: &Record, field: &'static Field) -> Result<String> {
    let seen = mask_fields(work, &work.view(), old).await?;
    let Some(state) = seen.get(field).as_text() else {
        return Ok(String::new());
    };
    let mut moves = Vec::new();
    for transition in field.transitions.iter().filter(|transition| transition.from.contains(&state)) {
        let mut new = old.clone();
        new.set(field, Value::Text(transition.to.to_owned()));
        if may_move(work, transition, old, &new).await? {
            moves.push(format!("{} (to {})", transition.name, transition.to));
        }
    }
    let moves = if moves.is_empty() { "none".to_owned() } else { moves.join(", ") };
    Ok(format!("It is now {state}. Transitions open to you: {moves}."))
}
