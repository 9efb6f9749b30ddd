//! The descriptor of one operation.

use std::{any::Any, sync::Arc, time::Duration};

use onefold_macros::enumeration;
use serde_json::{Map, Value as Json, json};

use super::{
    TENANCY_MODULE,
    approval::ApprovalRule,
    automation::Automation,
    entity::{Entity, Exposure},
    field::Field,
    rule::{Action, Rule, Rules, Test},
};
use crate::schema::{Error, FieldType, File, Result, Scope, Shape, Value, marked_schemas};

/// What an operation does to the data, at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    ReadOnly,
    Write,
    /// Destructive for some arguments: the handler asks for confirmation.
    MayDestroy,
    Destructive,
}

/// An application's function. Its type is known only to the layer that calls it.
#[derive(Clone, Debug)]
pub struct Callback(Arc<dyn Any + Send + Sync>);

impl Callback {
    pub fn new(function: impl Any + Send + Sync) -> Self {
        Self(Arc::new(function))
    }

    pub(crate) fn get<F: Any + Copy>(&self) -> Result<F> {
        self.0.downcast_ref().copied().ok_or_else(|| Error::internal("a callback has another type"))
    }
}

/// The generic tools that the core, or a surface, treats in a way of their own. Those up to `ListServices` are listed first.
#[enumeration]
pub enum CoreTool {
    ListEntities,
    GetEntityMeta,
    ListRecords,
    GetRecord,
    CreateRecord,
    UpdateRecord,
    DeleteRecord,
    RestoreRecord,
    GetAudit,
    BulkDeleteRecords,
    ListServices,
    AggregateRecords,
    CreateDownloadLink,
    ExportRecords,
    GetGuide,
    ApplyChanges,
    CreateUploadLink,
    UndoChanges,
    GetProposal,
    ReadOperation,
    CallOperation,
    CallDestructiveOperation,
}

/// Application state that a handler asks for: the type's id and its name.
pub type StateType = (std::any::TypeId, &'static str);

#[derive(Clone, Debug)]
pub struct Operation {
    pub name: &'static str,
    pub title: &'static str,
    /// The first paragraph of the doc comment.
    pub description: &'static str,
    /// The rest of the doc comment.
    pub details: &'static str,
    pub access: Rule,
    pub undo: Rule,
    pub effect: Effect,
    pub idempotent: bool,
    pub outside_effects: bool,
    pub exposure: Exposure,
    /// The method and the path, where they are not the usual ones.
    pub route: Option<(&'static str, &'static str)>,
    pub timeout: Duration,
    pub input: Json,
    pub output: Json,
    pub states: Vec<StateType>,
    pub handler: Callback,
    /// Set where it runs in the background: how often it is run again after a failure.
    pub retries: Option<u8>,
    pub approvals: Vec<ApprovalRule>,
    pub automation: Option<Automation>,

    // The rest is worked out from the above.
    pub module: &'static str,
    pub builtin: bool,
    pub tool: Option<CoreTool>,
    /// Whether the handler's result is no object, and so travels under `result`.
    pub wraps_result: bool,
    pub takes_files: bool,
    pub shape: Shape,
    /// Whether its result may have a withheld field.
    pub withholds: bool,
    /// Its plain arguments as the fields of a record, for the conditions of its approvals.
    pub arguments: Option<Entity>,
}

impl Operation {
    pub const CONFIRM: &str = "confirm";
    pub const CONTROLS: [&str; 3] = [Self::CONFIRM, Self::DRY_RUN, Self::IDEMPOTENCY_KEY];
    pub const DRY_RUN: &str = "dry_run";
    pub const IDEMPOTENCY_KEY: &str = "idempotency_key";

    /// The keyword by which an argument's schema names the entity that it is the id of.
    pub const REFERENCES: &str = "x-references";

    pub fn new(name: &'static str, handler: Callback) -> Self {
        Self {
            name,
            title: name,
            description: "",
            details: "",
            access: Rule::admin_only(),
            undo: Rule::admin_only(),
            effect: Effect::Write,
            idempotent: false,
            outside_effects: false,
            exposure: Exposure::Everywhere,
            route: None,
            timeout: Duration::from_secs(30),
            input: json!({"type": "object", "additionalProperties": false}),
            output: json!({"type": "null"}),
            states: Vec::new(),
            handler,
            retries: None,
            approvals: Vec::new(),
            automation: None,
            module: "",
            builtin: false,
            tool: None,
            wraps_result: false,
            takes_files: false,
            shape: Shape::Any,
            withholds: false,
            arguments: None,
        }
    }

    pub fn writes(&self) -> bool {
        self.effect != Effect::ReadOnly
    }

    pub fn is_irreversible(&self) -> bool {
        self.outside_effects || self.undo.is_never()
    }

    pub fn is_background(&self) -> bool {
        self.retries.is_some()
    }

    /// Whether a call of it commits something: its writes, or its run.
    pub fn commits(&self) -> bool {
        self.writes() || self.is_background()
    }

    /// Whether it is one of the runtime's tools for any entity, as opposed to an operation with a job of its own.
    pub fn is_generic(&self) -> bool {
        self.builtin && self.module != TENANCY_MODULE
    }

    /// Whether a call can be rolled back, to show what it would do.
    pub fn has_dry_run(&self) -> bool {
        self.writes() && !self.is_background() && !self.outside_effects
    }

    /// Whether a call that only makes a transition can stand for a call of it.
    pub fn is_plain_write(&self) -> bool {
        self.has_dry_run() && !self.takes_confirm()
    }

    /// The first of its arguments that is the id of a record of this entity.
    pub fn argument_for(&self, entity: &Entity) -> Option<&str> {
        let mut arguments = self.input["properties"].as_object()?.iter();
        arguments.find(|(_, schema)| schema[Self::REFERENCES] == entity.name).map(|(name, _)| name.as_str())
    }

    /// The schema of the arguments that a transition takes for it: all but the record's id and those of the pipeline.
    pub fn arguments_beside(&self, entity: &Entity) -> Json {
        let (mut input, id) = (self.input.clone(), self.argument_for(entity));
        let is_kept = |name: &str| Some(name) != id && !Self::CONTROLS.contains(&name);
        input["properties"].as_object_mut().into_iter().for_each(|members| members.retain(|name, _| is_kept(name)));
        input
            .get_mut("required")
            .and_then(Json::as_array_mut)
            .into_iter()
            .for_each(|names| names.retain(|name| name.as_str().is_some_and(is_kept)));
        input
    }

    /// The least scope that calling it needs.
    pub(crate) fn scope(&self) -> Scope {
        match self.effect {
            Effect::ReadOnly => Scope::Read,
            Effect::Write | Effect::MayDestroy => Scope::Write,
            Effect::Destructive => Scope::Delete,
        }
    }

    pub fn takes_confirm(&self) -> bool {
        matches!(self.effect, Effect::MayDestroy | Effect::Destructive)
    }

    /// Adds the arguments that the pipeline reads, and makes both schemas objects.
    pub(super) fn complete(&mut self) -> Result<(), String> {
        if self.automation.is_some() {
            (self.exposure, self.access) = (Exposure::Internal, Rule { test: Test::SignedIn, text: "the application" });
        }
        let controls = [
            (self.takes_confirm(), Self::CONFIRM, json!({"type": "boolean", "description": "True goes ahead."})),
            (self.has_dry_run(), Self::DRY_RUN, json!({"type": "boolean", "description": "Only preview it."})),
            (
                self.commits(),
                Self::IDEMPOTENCY_KEY,
                json!({"type": "string", "maxLength": 200, "description": "Makes a retry safe."}),
            ),
        ];
        let input = self.input.as_object_mut().ok_or("its input must be a struct")?;
        input.shift_remove("description");
        let properties = input.entry("properties").or_insert_with(|| Map::new().into());
        for (applies, name, schema) in controls {
            if properties.get(name).is_some() {
                return Err(format!("its input has a field `{name}`, a name that the runtime keeps; rename it"));
            } else if applies {
                properties[name] = schema;
            }
        }
        self.tool = CoreTool::from_value(Value::Text(self.name.into())).filter(|_| self.builtin);
        self.shape = Shape::compile(&self.input)?;

        self.withholds = !marked_schemas(&self.output, Field::WITHHELD).is_empty();
        self.arguments = self.approvals.iter().any(|approval| approval.when.is_some()).then(|| self.plain_arguments());
        self.takes_files = !marked_schemas(&self.input, File::KEYWORD).is_empty();
        if self.is_background() {
            let mut result = self.output.take();
            result["description"] = "Only from get_run_result, once the run is completed.".into();
            let members =
                json!({"run_id": {"type": "string", "format": "uuid"}, "status": {"type": "string"}, "result": result});
            self.output = json!({"type": "object", "properties": members, "required": ["run_id", "status"]});
        }
        self.wraps_result = self.output["type"] != "object";
        if self.output["type"] == "null" {
            self.output = json!({"type": "object", "properties": {}});
        } else if self.wraps_result {
            self.output = json!({"type": "object", "properties": {"result": self.output.take()}});
        }
        Ok(())
    }

    fn plain_arguments(&self) -> Entity {
        let fields = self.shape.scalars().into_iter().enumerate();
        let fields = fields.map(|(index, (name, kind))| Field { index, ..Field::new(name.leak(), kind) });
        let [read, create, update, delete, restore] = Action::ALL.map(|_| Rule::admin_only());
        Entity { fields: fields.collect(), ..Entity::new(self.name, Rules { read, create, update, delete, restore }) }
    }

    /// The method and path at which REST serves it.
    pub fn method_and_path(&self) -> (&'static str, String) {
        self.route.map_or_else(|| ("POST", format!("/api/v1/operations/{}", self.name)), |(m, path)| (m, path.into()))
    }
}
