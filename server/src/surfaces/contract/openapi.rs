//! The OpenAPI 3.1 document, with what one caller may use.

use serde_json::{Map, Value as Json, json};
use utoipa::openapi::{
    ComponentsBuilder, Content, HttpMethod, InfoBuilder, OpenApiBuilder, Paths, Ref, Required, ResponseBuilder,
    SecurityRequirement,
    path::{OperationBuilder, Parameter, ParameterBuilder, ParameterIn, ParameterStyle},
    request_body::RequestBodyBuilder,
    security::{Http, HttpAuthScheme, SecurityScheme},
};

use super::{
    components::{self, DRY_RUN, PROBLEM},
    portable::portable,
    routes::{self, Body, EntityRoute, Route},
    streams,
};
use crate::{
    engine::Approval,
    modules::catalog::ApprovalMeta,
    schema::{
        Action, ApprovalRule, Caller, Entity, Exposure, Kind, Operation, Registry, Transition, Trigger, members_of,
    },
    sql::View,
};

const ABOUT: &str = "It lists what the caller who fetched it may use, so send a token to see more. Errors are RFC 9457 problem documents.";

/// The document as an admin gets it.
pub fn whole(registry: &'static Registry) -> Json {
    let admin = Caller::admin(uuid::Uuid::nil());
    document(&View::of(registry, Some(&admin), Exposure::RestOnly))
}

pub fn document(view: &View<'_>) -> Json {
    let mut builder = Builder { view: *view, paths: Paths::new(), schemas: components::shared() };
    let (routes, usable) = (routes::all(view.registry), view.operations());
    let routes = routes.iter().filter(|route| usable.iter().any(|operation| operation.name == route.operation.name));
    let (per_entity, others): (Vec<_>, Vec<_>) = routes.partition(|route| route.verb.is_some());
    for entity in view.entities() {
        builder.schemas.insert(entity.name.into(), components::record(view, entity, true));
        per_entity.iter().for_each(|route| builder.add_for_entity(route, entity));
    }
    for route in others {
        builder.add(Endpoint::of(route, route.operation.name.into(), route.operation.name));
    }

    let registry = view.registry;
    let info = InfoBuilder::new().title(registry.name).version(registry.version).description(Some(ABOUT));
    let security =
        ComponentsBuilder::new().security_scheme("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let api = OpenApiBuilder::new().info(info).paths(builder.paths).components(Some(security.build()));
    let api = api.security(Some([SecurityRequirement::new("bearer", [""; 0])])).build();
    let mut document = serde_json::to_value(api).unwrap_or_default();
    document["openapi"] = "3.1.0".into();
    streams::add(view, &mut document["paths"]);
    builder.schemas.sort_keys();
    document["components"]["schemas"] = builder.schemas.into();
    document
}

/// One method on one path, with its schemas named.
struct Endpoint<'a> {
    route: &'a Route,
    path: String,
    id: String,
    tag: &'static str,
    summary: String,
    /// The arguments that are not fixed by the path, with their schemas.
    arguments: Json,
    data: Option<(String, Json)>,
    /// The stem of the names of its schemas, where they are not those above.
    stem: String,
    result: (String, Json),
    /// The declared approvals that may hold a call of it back.
    approvals: Vec<ApprovalMeta>,
}

impl<'a> Endpoint<'a> {
    fn of(route: &'a Route, id: String, stem: &str) -> Self {
        let operation = route.operation;
        let stem = format!("operation.{stem}");
        let result = components::untyped_result(operation.tool)
            .filter(|_| operation.builtin)
            .unwrap_or_else(|| operation.output.clone());
        let result =
            (format!("{stem}.result"), if operation.writes() { components::with_change_id(result) } else { result });
        let (tag, summary, arguments) = (operation.module, operation.title.into(), operation.input.clone());
        let approvals = operation.approvals.iter().map(|rule| ApprovalMeta::of(rule, None)).collect();
        Self { route, path: route.path.clone(), id, tag, summary, arguments, data: None, stem, result, approvals }
    }

    /// Takes an argument out of the schema, giving its own schema and whether it is required.
    fn take(&mut self, name: &str) -> Option<(Json, bool)> {
        let schema = self.arguments["properties"].as_object_mut()?.shift_remove(name)?;
        let required = self.arguments.get_mut("required").and_then(Json::as_array_mut);
        Some((schema, required.is_some_and(|names| names.extract_if(.., |known| known == name).count() > 0)))
    }
}

struct Builder<'a> {
    view: View<'a>,
    paths: Paths,
    schemas: Map<String, Json>,
}

impl Builder<'_> {
    fn add_for_entity(&mut self, route: &Route, entity: &'static Entity) {
        let (view, name, verb) = (self.view, entity.name, route.verb.unwrap_or(EntityRoute::Meta));
        let transitions = view.transitions(entity);
        let is_offered = match verb {
            EntityRoute::Meta => true,
            EntityRoute::Create => view.may(entity, Action::Create),
            EntityRoute::Update => view.may(entity, Action::Update),
            EntityRoute::Transition => !transitions.is_empty(),
            EntityRoute::Delete | EntityRoute::BulkDelete => view.may(entity, Action::Delete),
            EntityRoute::Restore => view.may(entity, Action::Restore),
            _ => view.may(entity, Action::Read),
        };
        let variants: Vec<_> = if verb == EntityRoute::Transition {
            transitions.iter().map(|(_, each)| Some(*each)).collect()
        } else {
            vec![None]
        };
        for transition in variants.into_iter().filter(|_| is_offered) {
            let owner = transition.and_then(|each| view.registry.operation(each.operation?));
            if owner.is_some_and(|owner| !owner.is_plain_write() || entity.key.len() > 1) {
                continue;
            }
            let mut endpoint = Endpoint::of(route, format!("{name}.{verb}"), route.operation.name);
            endpoint.tag = name;
            endpoint.summary = format!("{}: {name}", route.operation.title);
            endpoint.path = route.path.replace("{entity}", name);
            if let Some(transition) = transition {
                endpoint.path = endpoint.path.replace("{transition}", transition.name);
                endpoint.id = format!("{name}.transition.{}", transition.name);
                endpoint.summary = format!("Move a {name} from {} to {}", transition.from.join(" or "), transition.to);
            }
            let applies =
                |rule: &&ApprovalRule| view.knows_approval(entity, rule) && may_trigger(verb, transition, rule.on);
            endpoint.approvals =
                entity.approvals.iter().filter(applies).map(|rule| ApprovalMeta::of(rule, Some(entity))).collect();
            for fixed in ["entity", "data", "clear", "transition", "text_offset"] {
                endpoint.take(fixed);
            }
            if let (Some(id), [only]) = (endpoint.arguments["properties"].get_mut("id"), entity.key.as_slice()) {
                let kind = &entity.fields[*only].kind;
                *id = if matches!(kind, Kind::Text) {
                    json!({"type": "string", "minLength": 1})
                } else {
                    kind.schema().into()
                };
            }
            match verb {
                EntityRoute::List | EntityRoute::Query => {
                    endpoint.result = (format!("{name}.page"), components::page(entity))
                }
                EntityRoute::Get => endpoint.result = (name.into(), components::record(&view, entity, true)),
                EntityRoute::Create | EntityRoute::Update | EntityRoute::Transition | EntityRoute::Restore => {
                    endpoint.result = (
                        format!("{name}.written"),
                        components::with_change_id(components::record(&view, entity, false)),
                    );
                }
                _ => {}
            }
            let (part, action) =
                if verb == EntityRoute::Create { ("create", Action::Create) } else { ("patch", Action::Update) };
            endpoint.data =
                (route.body == Body::Data).then(|| (format!("{name}.{part}"), components::data(&view, entity, action)));
            if let Some(owner) = owner {
                endpoint.summary += &format!(", by {}", owner.name);
                endpoint.data = Some((endpoint.id.clone(), owner.arguments_beside(entity)));
            }
            self.add(endpoint);
        }
    }

    fn content(&mut self, (name, schema): (String, Json)) -> Content {
        let content = Content::new(Some(Ref::from_schema_name(&name)));
        self.schemas.insert(name, schema);
        content
    }

    fn add(&mut self, mut endpoint: Endpoint<'_>) {
        let Route { method, operation, body, verb, .. } = *endpoint.route;
        let description = [operation.description, operation.details].join("\n\n");
        let mut built = OperationBuilder::new()
            .operation_id(Some(&endpoint.id))
            .tag(endpoint.tag)
            .summary(Some(&endpoint.summary))
            .description(Some(description.trim()))
            .parameters(Some(parameters(&mut endpoint)));

        let approvals = (!endpoint.approvals.is_empty()).then(|| ("x-approvals", json!(endpoint.approvals)));
        let read_only =
            (verb.is_none() && method != "GET" && !operation.writes()).then(|| ("x-read-only", json!(true)));
        let marks: Vec<_> = approvals.into_iter().chain(read_only).collect();
        built = built.extensions((!marks.is_empty()).then(|| marks.into_iter().collect()));
        let has_arguments = endpoint.arguments["properties"].as_object().is_some_and(|members| !members.is_empty());
        let arguments = (body == Body::Arguments && has_arguments)
            .then(|| (format!("{}.input", endpoint.stem), endpoint.arguments));
        if let Some(schema) = endpoint.data.or(arguments) {
            let is_optional = verb == Some(EntityRoute::Transition) && schema.1["required"].get(0).is_none();
            let required = if is_optional { Required::False } else { Required::True };
            let body =
                RequestBodyBuilder::new().content("application/json", self.content(schema)).required(Some(required));
            built = built.request_body(Some(body.build()));
        }

        let answer = |description: &str, kind: &str, content| {
            ResponseBuilder::new().description(description).content(kind, content).build()
        };
        let (name, result) = (endpoint.result.0.clone(), self.content(endpoint.result));
        built = match (verb, operation.has_dry_run()) {
            (Some(EntityRoute::Create), _) => {
                built.response("201", answer("The new record.", "application/json", result)).response(
                    "200",
                    answer(
                        "What a dry run would change.",
                        "application/json",
                        Content::new(Some(Ref::from_schema_name(DRY_RUN))),
                    ),
                )
            }
            (_, true) => {
                let either = json!({"anyOf": [components::reference(&name), components::reference(DRY_RUN)]});
                let either = self.content((format!("{name}.or_dry_run"), either));
                built.response("200", answer("The result, or what a dry run would change.", "application/json", either))
            }
            (_, false) => built.response("200", answer("The result.", "application/json", result)),
        };
        for (status, meaning) in
            [("4XX", "The call was refused; `detail` says how to mend it."), ("5XX", "The server failed, or is busy.")]
        {
            built = built.response(
                status,
                answer(meaning, "application/problem+json", Content::new(Some(Ref::from_schema_name(PROBLEM)))),
            );
        }
        let method = match method {
            "GET" => HttpMethod::Get,
            "PUT" => HttpMethod::Put,
            "PATCH" => HttpMethod::Patch,
            "DELETE" => HttpMethod::Delete,
            _ => HttpMethod::Post,
        };
        self.paths.add_path_operation(endpoint.path, vec![method], built);
    }
}

fn may_trigger(verb: EntityRoute, transition: Option<&Transition>, on: Trigger) -> bool {
    let action = match verb {
        EntityRoute::Create => Action::Create,
        EntityRoute::Update | EntityRoute::Transition => Action::Update,
        EntityRoute::Delete | EntityRoute::BulkDelete => Action::Delete,
        EntityRoute::Restore => Action::Restore,
        _ => Action::Read,
    };
    match on {
        Trigger::Actions(actions) => actions.contains(&action),
        Trigger::Field(_) => matches!(action, Action::Create | Action::Update),
        Trigger::Transition(name) => transition.is_some_and(|transition| transition.name == name),
        Trigger::Call => false,
    }
}

/// Moves the arguments that travel outside the body out of the endpoint's schema.
fn parameters(endpoint: &mut Endpoint<'_>) -> Vec<Parameter> {
    let in_path = endpoint.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let mut placed: Vec<(String, Option<&str>, ParameterIn)> =
        in_path.map(|name| (name.to_owned(), None, ParameterIn::Path)).collect();
    placed.push((Operation::DRY_RUN.into(), None, ParameterIn::Query));
    placed.push((Operation::IDEMPOTENCY_KEY.into(), Some("Idempotency-Key"), ParameterIn::Header));
    placed.extend(endpoint.route.verb.map(|_| ("version".into(), Some("If-Match"), ParameterIn::Header)));
    if endpoint.route.verb == Some(EntityRoute::Delete) && endpoint.arguments["properties"].get("purge").is_some() {
        endpoint.arguments["properties"][Operation::CONFIRM]["description"] = "Must be true to purge.".into();
    } else if endpoint.route.method == "DELETE" {
        endpoint.take(Operation::CONFIRM);
    }
    if endpoint.arguments["properties"].get(Operation::DRY_RUN).is_some() {
        let about =
            "`ask` adds an `approval` to a dry run. Given that, the write does just what was shown, or nothing.";
        endpoint.arguments["properties"][Approval::ARGUMENT] = json!({"type": "string", "description": about});
        placed.push((Approval::ARGUMENT.into(), Some(Approval::HEADER), ParameterIn::Header));
    }
    let rest = endpoint.arguments["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|_| endpoint.route.body != Body::Arguments);
    placed.extend(rest.map(|(name, _)| (name.clone(), None, ParameterIn::Query)));

    let parameters = placed.into_iter().filter_map(|(argument, header, place)| {
        let (schema, required) = endpoint.take(&argument)?;
        let mut schema = members_of(portable(&schema, true));
        let mut description = schema.shift_remove("description").and_then(|text| text.as_str().map(str::to_owned));
        let is_list_of_names =
            endpoint.route.operation.builtin && schema.get("type").is_some_and(|kind| kind == "array");
        if header == Some("If-Match") {
            schema = members_of(json!({"type": "string", "pattern": "^\"[0-9]+\"$"}));
        } else if !is_list_of_names && schema.get("type").is_some_and(|kind| kind == "object" || kind == "array") {
            schema = members_of(json!({"type": "string"}));
            description = Some(format!("As JSON. {}", description.unwrap_or_default()).trim().to_owned());
        }
        let required = if required || place == ParameterIn::Path { Required::True } else { Required::False };
        let parameter = ParameterBuilder::new()
            .name(header.unwrap_or(&argument))
            .parameter_in(place)
            .required(required)
            .description(description);
        let parameter = parameter
            .style(is_list_of_names.then_some(ParameterStyle::Form))
            .explode(is_list_of_names.then_some(false));
        Some(
            parameter
                .schema(serde_json::from_value::<utoipa::openapi::RefOr<utoipa::openapi::Schema>>(schema.into()).ok())
                .build(),
        )
    });
    parameters.collect()
}
