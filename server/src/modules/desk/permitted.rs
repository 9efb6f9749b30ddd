//! What the rules let a person do to one record as it is now.

use serde_json::{Value as Json, json};

use crate::{
    engine::{Work, fetch_records, holds, mask_fields, not_found},
    schema::{Action, Entity, Id, Operation, Record, Result},
    sql::{Change, Cond, Select},
};

pub async fn permitted_on(work: &Work, entity: &str, id: &str) -> Result<Json> {
    let view = work.view();
    let entity = view.readable_entity(entity)?;
    let key = Id(id.into()).key(entity)?;
    let found = fetch_records(work, &Select::whole(entity, view.readable(entity).and(Cond::key(entity, &key)))).await?;
    let record = found.first().ok_or_else(|| not_found(entity, &key))?;
    let passes = async |action, change| holds(work, &view.rows(entity, action, change), record).await;
    if record.is_deleted() {
        let restore = passes(Action::Restore, Change::Still).await?;
        return Ok(json!({"restore": restore, "delete": false, "fields": [], "transitions": [], "operations": []}));
    }
    let mut fields = Vec::new();
    if passes(Action::Update, Change::Next).await? {
        for field in entity.fields.iter().filter(|field| view.writes(entity, field, Action::Update)) {
            fields
                .extend(holds(work, &view.writable(entity, field, Change::Next), record).await?.then_some(field.name));
        }
    }
    let (seen, mut transitions) = (mask_fields(work, &view, record).await?, Vec::new());
    for (field, transition) in view.transitions(entity) {
        let starts = seen.get(field).as_text().is_some_and(|state| transition.from.contains(&state));
        if starts && holds(work, &view.moving(entity, transition, Change::Next), record).await? {
            transitions.push(transition.name);
        }
    }
    Ok(json!({
        "restore": false, "delete": passes(Action::Delete, Change::Still).await?, "fields": fields,
        "transitions": transitions, "operations": operations_on(work, record).await?,
    }))
}

/// The argument that names what an operation is about: the first that refers to a record.
fn subject<'a>(operation: &'a Operation, entity: &Entity) -> Option<&'a str> {
    let mut arguments = operation.input["properties"].as_object()?.iter();
    let (name, schema) = arguments.find(|(_, schema)| schema[Operation::REFERENCES].is_string())?;
    (schema[Operation::REFERENCES] == entity.name).then_some(name)
}

/// One that makes a transition of the record is offered as that.
async fn operations_on(work: &Work, record: &Record) -> Result<Vec<Json>> {
    let (view, entity, mut offered) = (work.view(), record.entity, Vec::new());
    for operation in view.operations().into_iter().filter(|operation| !operation.builtin) {
        let moves = entity.transitions().any(|(_, transition)| transition.operation == Some(operation.name));
        let Some(argument) = subject(operation, entity).filter(|_| !moves) else { continue };
        let in_tenant = view.passing(entity, &operation.access, Action::Update, Change::Next);
        if entity.tenant.is_none() || holds(work, &in_tenant, record).await? {
            offered.push(json!({"operation": operation.name, "argument": argument}));
        }
    }
    Ok(offered)
}
