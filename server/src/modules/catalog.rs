//! `list_entities`, `get_entity_meta` and `list_services`: what there is, as far as the caller may use it.

use onefold_macros::{input, operation, output};
use serde_json::Value as Json;

use crate::{
    engine::Cx,
    modules::gateway::{ServiceOffer, survey_services},
    schema::{Action, ApprovalRule, Code, Entity, Field, Kind, Object, OnDelete, Result, Scope, members_of},
    sql::View,
};

#[output]
pub struct EntitySummary {
    name: String,
    module: String,
    description: String,
    /// What the caller may do to some of its records: read, create, update, delete, restore.
    actions: Vec<String>,
}

fn summary(view: &View<'_>, entity: &'static Entity) -> EntitySummary {
    let actions = view.actions(entity).into_iter().map(|action| action.name().into()).collect();
    EntitySummary {
        name: entity.name.into(),
        module: entity.module.into(),
        description: entity.description.into(),
        actions,
    }
}

#[output]
pub struct Entities {
    entities: Vec<EntitySummary>,
    #[serde(flatten)]
    notes: Object,
}

/// List the kinds of record, and what you may do with each.
#[operation(access = public, read_only, route = "GET /api/v1/entities")]
async fn list_entities(Cx { work }: &Cx) -> Result<Entities> {
    let view = work.view();
    let mut entities: Vec<_> = view.entities().map(|entity| summary(&view, entity)).collect();
    if entities.is_empty() {
        work.user()?;
    }
    let mut missing = Vec::new();
    for ServiceOffer { service, outcome } in survey_services(work.engine(), work.caller(), work.is_tool_call()).await {
        let (scope, module) = (work.user()?.scope, &service.name);
        match outcome {
            Ok((catalog, _)) => entities.extend(catalog.entities.iter().map(|(name, description)| EntitySummary {
                name: format!("{module}.{name}"),
                module: module.clone(),
                description: description.clone(),
                actions: catalog.actions(name, scope),
            })),
            Err(error) => missing.push(error.detail().to_owned()),
        }
    }
    let note =
        (!missing.is_empty()).then(|| ("_note".into(), format!("Some are missing. {}", missing.join(" ")).into()));
    Ok(Entities { entities, notes: note.into_iter().collect() })
}

#[output]
pub struct FieldMeta {
    name: String,
    /// text, secret, bool, i16, i32, i64, f64, decimal, numeric, uuid, date, timestamp, local_timestamp, enum, list, json or file.
    r#type: String,
    /// Whether a create must give it.
    required: bool,
    nullable: bool,
    /// The writes in which the caller may give it: create, update.
    writable: Vec<String>,
    /// Its description, default and constraints, in the words of JSON Schema, and `scale`, `references`, `withheld`, `untrusted`, `label`
    /// and `search` where they apply.
    #[serde(flatten)]
    details: Object,
}

#[output]
pub struct RelationMeta {
    name: String,
    entity: String,
    /// Whether it leads to many records.
    many: bool,
    /// The field that holds the reference: here if there is no `on_delete`, and otherwise at the far end.
    field: String,
    /// Where it does not go by one field and an id: each field here, with the one there that has the same value.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pairs: Object,
    /// What deleting a record here does to the related ones: restrict, cascade, set_null, or what the database does.
    #[serde(skip_serializing_if = "Option::is_none")]
    on_delete: Option<String>,
}

#[output]
pub struct TransitionMeta {
    name: String,
    field: String,
    from: Vec<String>,
    to: String,
    /// The operation that makes it, and that one's argument for the record's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    argument: Option<String>,
    /// The schema of the operation's other arguments, which the transition takes as `data`. Without it, call the operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Object>,
}

#[output]
pub struct ApprovalMeta {
    /// The writes that it is about.
    on: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    when: Option<String>,
    /// `agents` or `everyone`.
    binds: String,
    /// The rule for who may approve. Without one it is the proposer's own user.
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<String>,
    not_proposer: bool,
}

impl ApprovalMeta {
    pub fn of(rule: &ApprovalRule, entity: Option<&Entity>) -> Self {
        let [when, by] = [&rule.when, &rule.by].map(|rule| rule.as_ref().map(|rule| rule.text.to_owned()));
        Self { on: rule.subject(entity), when, binds: rule.audience().into(), by, not_proposer: rule.not_proposer }
    }
}

#[output]
pub struct EntityMeta {
    #[serde(flatten)]
    summary: EntitySummary,
    key: Vec<String>,
    /// Whether deleted records go to a bin, from which they can be restored.
    soft_delete: bool,
    /// Whether other programs write its table too. Its `version` is then a digest, and it has no other field of the server's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    existing: bool,
    fields: Vec<FieldMeta>,
    /// Fields that a record shows only where `fields` or `expand` names them. `computed` has each one's expression.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    computed_fields: Vec<FieldMeta>,
    /// The labels of related records that `search` looks in too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    searches_also: Vec<String>,
    /// Sets of fields that no two records share.
    unique: Vec<Vec<String>>,
    relations: Vec<RelationMeta>,
    transitions: Vec<TransitionMeta>,
    /// The writes that the application has wait for a person.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    approvals: Vec<ApprovalMeta>,
}

#[input]
pub struct GetEntityMeta {
    entity: String,
}

/// Describe an entity's fields, relations and transitions.
#[operation(access = public, read_only)]
async fn get_entity_meta(Cx { work }: &Cx, input: GetEntityMeta) -> Result<EntityMeta> {
    let view = work.view();
    let entity = view.entity(&input.entity)?;
    let known = view.known_fields(entity);
    let names = |set: &Vec<usize>| {
        set.iter().map(|at| known.iter().find(|f| f.index == *at).map(|f| f.name.to_owned())).collect()
    };
    let relations = view.steps(entity).into_iter().map(|step| step.hop).map(|hop| {
        let on_delete =
            entity.relation(hop.name).and_then(|relation| relation.on_delete).map(|on_delete| match on_delete {
                OnDelete::Restrict => "restrict".into(),
                OnDelete::Cascade => "cascade".into(),
                OnDelete::SetNull => "set_null".into(),
                OnDelete::Database => "database".into(),
            });
        let field = if on_delete.is_some() { hop.there.name } else { hop.here.name }.into();
        let is_by_id = if on_delete.is_some() { hop.reversed() } else { hop }.is_by_id();
        let pairs =
            hop.pairs().filter(|_| !is_by_id).map(|(here, there)| (here.name.into(), there.name.into())).collect();
        RelationMeta { name: hop.name.into(), entity: hop.target.name.into(), many: hop.many, field, pairs, on_delete }
    });
    let transitions =
        view.transitions(entity).into_iter().filter(|_| view.has_scope(Scope::Write)).map(|(field, each)| {
            let owner = each.operation.and_then(|name| view.registry.operation(name));
            TransitionMeta {
                name: each.name.into(),
                field: field.name.into(),
                from: each.from.iter().map(|state| (*state).into()).collect(),
                to: each.to.into(),
                operation: each.operation.map(Into::into),
                argument: owner.and_then(|owner| owner.argument_for(entity)).map(Into::into),
                data: owner
                    .filter(|owner| owner.is_plain_write() && entity.key.len() == 1)
                    .map(|owner| members_of(owner.arguments_beside(entity))),
            }
        });
    Ok(EntityMeta {
        summary: summary(&view, entity),
        key: entity.key_fields().map(|field| field.name.into()).collect(),
        soft_delete: entity.soft_delete,
        existing: !entity.mapping.is_owned,
        searches_also: view
            .search_sources(entity)
            .iter()
            .filter(|path| !path.steps.is_empty())
            .map(|path| path.name())
            .collect(),
        fields: known.iter().map(|field| field_meta(&view, entity, field)).collect(),
        computed_fields: view.computed_fields(entity).map(|field| field_meta(&view, entity, field)).collect(),
        unique: entity.uniques.iter().filter_map(names).collect(),
        relations: relations.collect(),
        transitions: transitions.collect(),
        approvals: entity
            .approvals
            .iter()
            .filter(|rule| view.knows_approval(entity, rule))
            .map(|rule| ApprovalMeta::of(rule, Some(entity)))
            .collect(),
    })
}

fn field_meta(view: &View<'_>, entity: &'static Entity, field: &'static Field) -> FieldMeta {
    let mut details = Object::new();
    let schema = Field { nullable: false, ..field.clone() }.schema(true);
    for (keyword, value) in schema {
        let is_implied = ["type", "writeOnly", "x-file"].contains(&keyword.as_str())
            || (keyword == "format" && !matches!(field.kind, Kind::Text))
            || (keyword == "pattern" && field.limits.pattern.is_none());
        if !is_implied {
            details.insert(keyword.trim_start_matches("x-").replace('-', "_"), value);
        }
    }
    let target = field.reference.as_ref().and_then(|reference| view.entity(reference.target).ok());
    let flags = [("label", field.label), ("search", field.search), ("ignore_case", field.ignore_case)];
    details.extend(field.fixed_default().map(|default| ("default".to_owned(), default)));
    details.extend(field.computed.clone().map(|expression| ("computed".to_owned(), expression.into())));
    details.extend(target.map(|target| ("references".to_owned(), target.name.into())));
    details.extend(flags.into_iter().filter(|(_, set)| *set).map(|(name, _)| (name.to_owned(), Json::Bool(true))));

    let writes = [Action::Create, Action::Update].into_iter();
    let writable = writes.filter(|action| view.has_scope(Scope::Write) && view.writes(entity, field, *action));
    FieldMeta {
        name: field.name.into(),
        r#type: field.kind.name().into(),
        required: entity.requires(field),
        nullable: field.nullable,
        writable: writable.map(|action| action.name().into()).collect(),
        details,
    }
}

#[output]
pub struct Service {
    name: String,
    /// `module` for a part of this application, `remote` for another service.
    kind: String,
    /// `ok`, `down`, or `refused` where a service does not accept the caller.
    status: String,
    /// What is wrong with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    version: String,
    entities: Vec<String>,
    operations: Vec<String>,
}

#[output]
pub struct Services {
    services: Vec<Service>,
}

/// List the modules and remote services, with their health and contents.
#[operation(access = signed_in, read_only, route = "GET /api/v1/services")]
async fn list_services(Cx { work }: &Cx) -> Result<Services> {
    let view = work.view();
    let entities: Vec<_> = view.entities().map(|entity| (entity.module, entity.name)).collect();
    let operations = view.operations().into_iter().filter(|operation| !operation.is_generic());
    let operations: Vec<_> = operations.map(|operation| (operation.module, operation.name)).collect();
    let modules: std::collections::BTreeSet<_> =
        entities.iter().chain(&operations).map(|(module, _)| *module).collect();
    let services = modules.into_iter().map(|module| {
        let within = |all: &[(&str, &str)]| {
            all.iter().filter(|(home, _)| *home == module).map(|(_, name)| (*name).to_owned()).collect()
        };
        Service {
            name: module.into(),
            kind: "module".into(),
            status: "ok".into(),
            detail: None,
            version: view.registry.version.into(),
            entities: within(&entities),
            operations: within(&operations),
        }
    });
    let mut services: Vec<_> = services.collect();
    for ServiceOffer { service, outcome } in survey_services(work.engine(), work.caller(), work.is_tool_call()).await {
        let (name, catalog) = (&service.name, outcome.as_ref().ok().map(|(catalog, _)| catalog));
        let status = outcome
            .as_ref()
            .err()
            .map_or("ok", |error| if error.code() == Code::Forbidden { "refused" } else { "down" });
        services.push(Service {
            name: name.clone(),
            kind: "remote".into(),
            status: status.into(),
            detail: outcome.as_ref().err().map(|error| error.detail().to_owned()),
            version: catalog.map(|catalog| catalog.version.clone()).unwrap_or_default(),
            entities: catalog
                .iter()
                .flat_map(|catalog| catalog.entities.keys())
                .map(|entity| format!("{name}.{entity}"))
                .collect(),
            operations: catalog
                .iter()
                .flat_map(|catalog| catalog.operations.keys())
                .map(|id| format!("{name}.{id}"))
                .collect(),
        });
    }
    Ok(Services { services })
}
