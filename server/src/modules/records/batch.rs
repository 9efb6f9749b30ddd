//! `apply_changes`: several writes in one transaction, each able to use the results of those before it.

use std::collections::HashMap;

use onefold_macros::{enumeration, input, operation, output};
use sea_orm::sea_query::LockType;
use serde_json::{Value as Json, json};

use super::writes::{self, BulkDeleteRecords, CreateRecord, DeleteRecord, RestoreRecord, UpdateRecord, check_expected};
use crate::{
    engine::{
        Cx, Edit, Work, check_weight, conform_arguments, run_handler, show_written, spill_journal, update_each,
        upsert_one,
    },
    schema::{
        Effect, Entity, Error, Id, Kind, Names, Object, Operation, Result, excerpt, json_weight, limits, members_of,
        spelling, with_cleared,
    },
    store::COPIES,
};

const FROM_STEP: &str = "from_step";

#[enumeration]
pub enum StepAction {
    Create,
    Update,
    Upsert,
    Delete,
    Restore,
    Call,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum StepId {
    Earlier(Object),
    Given(Id),
}

#[input]
pub struct Step {
    action: StepAction,
    entity: Option<String>,
    id: Option<StepId>,
    /// For update or delete, instead of id: every record that matches.
    filter: Option<Object>,
    expect: Option<i64>,
    data: Option<Object>,
    clear: Option<Names>,
    transition: Option<String>,
    version: Option<i64>,
    /// For upsert: the unique fields to match on.
    on: Option<Names>,
    /// For call: the name of one of the application's own tools.
    operation: Option<String>,
    arguments: Option<Object>,
    r#as: Option<String>,
}

#[input]
pub struct ApplyChanges {
    #[field(len = 1..=limits::PAGE)]
    steps: Vec<Step>,
}

#[output]
pub struct Applied {
    /// For each step, what the call would return by itself. An update by filter gives {"updated": n}.
    results: Vec<Object>,
}

/// Run several writes, across entities, as one change: all of them or none. A value {"from_step": "a.artist_id"}
/// takes a field from the result of the earlier step whose `as` is a. Needs confirm when a step deletes, selects by
/// filter or calls a destructive operation.
#[operation(access = public, __may_destroy, timeout_secs = 60, route = "POST /api/v1/changes")]
async fn apply_changes(Cx { work }: &Cx, input: ApplyChanges) -> Result<Applied> {
    let steps: Vec<_> = input.steps.into_iter().map(Step::without_filler).collect();
    let destroys = |step: &Step| {
        let called = step.operation.as_deref().and_then(|name| callable(work, name).ok());
        step.action == StepAction::Delete
            || step.filter.is_some()
            || called.is_some_and(|called| called.effect == Effect::Destructive)
    };
    if steps.iter().any(destroys) {
        work.require_confirmation();
    }
    let (mut earlier, mut weight, count) = (Earlier::default(), 0, steps.len());
    for (at, step) in steps.into_iter().enumerate() {
        work.state().has_more_steps = at + 1 < count;
        let name = step.r#as.clone();
        let subject = step.entity.as_deref().or(step.operation.as_deref()).map(excerpt).unwrap_or_default();
        let place = format!("Step {} (steps[{at}], {} {subject})", at + 1, step.action);
        let outcome = match name.as_ref().filter(|name| earlier.names.contains_key(*name)) {
            Some(_) => Err(Error::field("as", "An earlier step has this name.")),
            None => run_step(work, step, &earlier).await,
        };
        let result = outcome.map_err(|error| error.under(&format!("steps[{at}]")).during(place))?;
        weight += COPIES * result.values().map(json_weight).sum::<usize>();
        check_weight(work, weight)?;
        spill_journal(work).await?;
        earlier.results.push(result);
        earlier.names.extend(name.map(|name| (name, at)));
    }
    Ok(Applied { results: earlier.results })
}

fn callable(work: &Work, name: &str) -> Result<&'static Operation> {
    let view = work.view();
    let offered =
        || view.registry.operations.iter().filter(|operation| !operation.is_generic() && view.may_call(operation));
    offered().find(|operation| operation.name == name).ok_or_else(|| {
        let names: Vec<_> = offered().map(|operation| operation.name).collect();
        Error::field("operation", spelling::unknown("operation", name, &names))
    })
}

impl Step {
    /// Models fill in the members that they do not mean as empty. An empty filter that would select stays, to be refused.
    fn without_filler(mut self) -> Self {
        let selects = matches!(self.action, StepAction::Update | StepAction::Delete);
        let takes_id = selects || self.action == StepAction::Restore;
        self.id
            .take_if(|id| *id == StepId::Earlier(Object::new()) || (!takes_id && *id == StepId::Given(Id("0".into()))));
        self.filter.take_if(|filter| filter.is_empty() && (self.id.is_some() || !selects));
        self.expect.take_if(|expect| *expect == 0 && self.filter.is_none());
        self.version.take_if(|version| *version == 0 && (self.id.is_none() || !selects));
        self.data.take_if(|data| data.is_empty());
        self.arguments.take_if(|arguments| arguments.is_empty());
        self.clear.take_if(|names| names.is_empty());
        self.on.take_if(|names| names.is_empty());
        self
    }

    /// Refuses a member that the action has no use for, since ignoring it could widen what the step does.
    fn check_members(&self) -> Result<()> {
        let by_filter = self.filter.is_some();
        let accepted: &[&str] = match self.action {
            StepAction::Create => &["entity", "data"],
            StepAction::Upsert => &["entity", "data", "on"],
            StepAction::Update if by_filter => &["entity", "filter", "expect", "data", "clear", "transition"],
            StepAction::Update => &["entity", "id", "version", "data", "clear", "transition"],
            StepAction::Delete if by_filter => &["entity", "filter", "expect"],
            StepAction::Delete => &["entity", "id", "version"],
            StepAction::Restore => &["entity", "id"],
            StepAction::Call => &["operation", "arguments"],
        };
        let given = members_of(serde_json::to_value(self)?);
        let mut given =
            given.iter().filter(|(name, value)| !value.is_null() && !["action", "as"].contains(&name.as_str()));
        match given.find(|(name, _)| !accepted.contains(&name.as_str())) {
            Some((name, _)) => {
                Err(Error::field(name, format!("Does not belong in this step. It takes: {}.", accepted.join(", "))))
            }
            None => Ok(()),
        }
    }
}

async fn run_step(work: &Work, step: Step, earlier: &Earlier) -> Result<Object> {
    step.check_members()?;
    let required = |name: &str| Error::field(name, "Is required.");
    if step.action == StepAction::Call {
        let operation = callable(work, &step.operation.ok_or_else(|| required("operation"))?)?;
        let arguments = earlier.fill(step.arguments.unwrap_or_default().into(), Some(&operation.input))?;
        let mut arguments = conform_arguments(&work.view(), operation, members_of(arguments))?;
        arguments.shift_remove(Operation::CONFIRM);
        if let Some(control) =
            [Operation::DRY_RUN, Operation::IDEMPOTENCY_KEY].into_iter().find(|name| arguments.contains_key(*name))
        {
            return Err(Error::field(control, "Applies to the whole batch; give it beside steps."));
        }
        return run_handler(work, operation, arguments.into()).await?.into_members();
    }

    let name = step.entity.ok_or_else(|| required("entity"))?;
    let entity = work.view().entity(&name)?;
    let data = earlier.fill_data(entity, step.data.unwrap_or_default())?;
    let filter = step.filter.map(|filter| earlier.fill(filter.into(), None).map(members_of)).transpose()?;
    let id = || match step.id.ok_or_else(|| required("id"))? {
        StepId::Given(id) => Ok(id),
        StepId::Earlier(reference) => match earlier.fill(reference.into(), None)? {
            Json::String(id) => Ok(Id(id)),
            Json::Number(id) => Ok(Id(id.to_string())),
            _ => Err(Error::field("id", "Must be an id, or {\"from_step\": \"name.field\"}.")),
        },
    };
    let typed = &work.clone().typed();
    let (version, clear, transition) = (step.version, step.clear, step.transition);
    let removed = match (step.action, filter) {
        (StepAction::Upsert, _) => {
            return show_written(work, &upsert_one(work, entity, &data, step.on.as_deref()).await?).await;
        }
        (StepAction::Restore, _) => {
            return writes::restore_record(typed, RestoreRecord { entity: name, id: id()? }).await;
        }
        (StepAction::Update, None) => {
            return writes::update_record(
                typed,
                UpdateRecord { entity: name, id: id()?, data: Some(data), clear, transition, version },
            )
            .await;
        }
        (StepAction::Update, Some(filter)) => {
            let records =
                writes::lock_selection(work, work.view().readable_entity(&name)?, filter, LockType::NoKeyUpdate)
                    .await?;
            check_expected(step.expect, records.len())?;
            let (data, updated) = (with_cleared(Some(data), clear)?, records.len());
            update_each(work, entity, records, Edit { data: &data, transition: transition.as_deref() }).await?;
            return Ok(members_of(json!({"updated": updated})));
        }
        (StepAction::Delete, None) => {
            writes::delete_record(typed, DeleteRecord { entity: name, id: id()?, version, purge: None }).await?
        }
        (StepAction::Delete, filter) => {
            writes::bulk_delete_records(
                typed,
                BulkDeleteRecords { entity: name, ids: None, filter, expect: step.expect },
            )
            .await?
        }
        (StepAction::Create | StepAction::Call, _) => {
            return writes::create_record(typed, CreateRecord { entity: name, data }).await;
        }
    };
    Ok(members_of(serde_json::to_value(removed)?))
}

/// The results of the steps so far.
#[derive(Default)]
struct Earlier {
    results: Vec<Object>,
    names: HashMap<String, usize>,
}

impl Earlier {
    fn fill_data(&self, entity: &Entity, data: Object) -> Result<Object> {
        let is_json = |name: &str| {
            entity.fields.iter().any(|field| field.answers_to(name) && matches!(field.kind, Kind::Json(_)))
        };
        let filled = data
            .into_iter()
            .map(|(name, value)| Ok(if is_json(&name) { (name, value) } else { (name, self.fill(value, None)?) }));
        filled.collect()
    }

    /// Replaces each `{"from_step": …}`, except where `schema` takes any JSON: there every object is literal.
    fn fill(&self, value: Json, schema: Option<&Json>) -> Result<Json> {
        if schema.is_some_and(|schema| ["type", "anyOf", "oneOf"].iter().all(|keyword| schema.get(keyword).is_none())) {
            return Ok(value);
        }
        match value {
            Json::Object(members) if members.len() == 1 && members.contains_key(FROM_STEP) => {
                self.look_up(&members[FROM_STEP])
            }
            Json::Object(members) => {
                let filled = members.into_iter().map(|(name, member)| {
                    let schema = schema
                        .and_then(|schema| schema["properties"].get(&name).or(schema.get("additionalProperties")));
                    Ok((name, self.fill(member, schema)?))
                });
                filled.collect::<Result<Object>>().map(Json::Object)
            }
            Json::Array(items) => {
                items.into_iter().map(|item| self.fill(item, schema.map(|schema| &schema["items"]))).collect()
            }
            other => Ok(other),
        }
    }

    fn look_up(&self, reference: &Json) -> Result<Json> {
        let wrong = |message: String| Error::field(FROM_STEP, message);
        let (step, field) = reference
            .as_str()
            .and_then(|path| path.split_once('.'))
            .ok_or_else(|| wrong("Must be like \"name.field\".".into()))?;
        let result = self.names.get(step).and_then(|at| self.results.get(*at)).ok_or_else(|| {
            let mut names: Vec<_> = self.names.keys().map(String::as_str).collect();
            names.sort_unstable();
            wrong(spelling::unknown("earlier step", step, &names))
        })?;
        let (first, rest) = field
            .split_once('.')
            .map_or((field, String::new()), |(first, rest)| (first, format!("/{}", rest.replace('.', "/"))));
        let found = result.get(first).and_then(|value| value.pointer(&rest)).cloned();
        found.ok_or_else(|| {
            wrong(spelling::unknown("field", field, &result.keys().map(String::as_str).collect::<Vec<_>>()))
        })
    }
}
