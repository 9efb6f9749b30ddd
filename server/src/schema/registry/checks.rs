//! Checks that need the whole application, each for one kind of mistake.

use std::collections::BTreeSet;

use super::{
    Registry,
    entity::{Entity, Exposure},
    field::{Field, OnDelete},
    link::Declared,
};
use crate::schema::{FieldErrors, File, Format, Kind, marked_schemas, spelling};

pub fn run(registry: &'static Registry, declared: &Declared) -> Vec<String> {
    let mut mistakes = Vec::new();
    let roles = registry.roles.global().into_iter().chain(registry.roles.tenant());
    mistakes.extend(repeated("role", roles));
    mistakes.extend(repeated("entity", registry.entities.iter().map(|entity| entity.name)));
    mistakes.extend(repeated("operation", registry.operations.iter().map(|operation| operation.name)));
    mistakes.extend(repeated("guide", registry.guides.iter().map(|guide| guide.topic)));
    for entity in &registry.entities {
        let fields = entity.fields.iter().flat_map(Field::names);
        let names = fields.chain(entity.relations.iter().filter_map(|relation| relation.name));
        let found = [
            repeated("field or relation", names),
            field_kinds(entity),
            references(registry, entity),
            owners(registry, entity),
        ];
        mistakes.extend(found.into_iter().flatten().map(|why| format!("entity `{}`: {why}", entity.name)));
    }
    mistakes.extend(operations(registry, declared));
    mistakes.extend(tools_in_guides(registry));
    mistakes
}

fn repeated<'a>(what: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let again = names.filter(|name| !seen.insert(*name));
    again.map(|name| format!("the {what} name `{name}` is taken twice; rename one")).collect()
}

fn field_kinds(entity: &Entity) -> Vec<String> {
    let mut mistakes = Vec::new();
    if entity.exposure == Exposure::Internal && !entity.approvals.is_empty() {
        mistakes
            .push("nobody sees an internal entity, so nobody could approve; put `approval` on the operation".into());
    }
    let sorted = entity.sort.iter().filter_map(|key| entity.field(key.trim_start_matches('-')));
    mistakes.extend(
        sorted.filter(|field| !field.kind.is_scalar()).map(|field| format!("`sort` cannot go by `{}`", field.name)),
    );
    for field in &entity.fields {
        let is_text = matches!(field.kind, Kind::Text);
        let holds_file = !marked_schemas(&field.kind.schema().into(), File::KEYWORD).is_empty();
        let item = if let Kind::List(item) = &field.kind { item } else { &field.kind };
        let needs_table =
            matches!(item, Kind::Numeric | Kind::LocalTimestamp) || field.limits.format == Some(Format::Time);
        let wrong = [
            (
                needs_table && entity.mapping.is_owned,
                "the types of `onefold::existing` are for entities with a `table`",
            ),
            (matches!(&field.kind, Kind::List(item) if !item.is_scalar()), "a list holds scalars; use `Json` for more"),
            (holds_file, "JSON cannot hold a `File`; give it a field of its own"),
            (
                field.indexed && !field.kind.is_scalar(),
                "a list, JSON, a file or a secret cannot be a key or be indexed",
            ),
            ((field.search || field.ignore_case) && !is_text, "`search` and `ignore_case` apply to text"),
            (field.label && !field.kind.is_scalar(), "a list, JSON, a file or a secret cannot be a label"),
        ];
        let wrong = wrong.into_iter().filter(|(wrong, _)| *wrong);
        mistakes.extend(wrong.map(|(_, why)| format!("field `{}`: {why}", field.name)));
        for (what, make) in [("default", field.default), ("backfill", field.backfill)] {
            let mut faults = FieldErrors::default();
            make.and_then(|make| field.admit(make(), &mut faults));
            mistakes.extend(faults.finish().err().map(|why| format!("a {what} does not fit: {why}")));
        }
    }
    mistakes
}

fn references(registry: &'static Registry, entity: &'static Entity) -> Vec<String> {
    let wrong = registry.references(entity).filter_map(|hop| {
        let clears = hop.here.reference.as_ref().is_some_and(|reference| reference.on_delete == OnDelete::SetNull);
        let why = if hop.target.tenanted && !entity.tenanted {
            "only an entity with `tenant` may refer to one"
        } else if hop.target.mapping.is_owned && !hop.is_by_id() {
            "only a table of others can be referred to by anything but its id"
        } else if hop.pairs().any(|(here, there)| !here.kind.is_like(&there.kind)) {
            "its type must be that of the key it refers to"
        } else if clears && entity.key.contains(&hop.here.index) {
            "a key cannot be set to null"
        } else {
            return None;
        };
        Some(format!("field `{}` refers to `{}`, but {why}", hop.here.name, hop.target.name))
    });
    wrong.collect()
}

fn owners(registry: &Registry, entity: &Entity) -> Vec<String> {
    let own: Vec<_> = registry.operations.iter().filter(|operation| !operation.builtin && operation.writes()).collect();
    let wrong = entity.transitions().filter_map(|(_, transition)| {
        let name = transition.operation?;
        let why = match own.iter().find(|operation| operation.name == name) {
            None => {
                spelling::unknown("operation that writes:", name, &own.iter().map(|each| each.name).collect::<Vec<_>>())
            }
            Some(owner) if entity.key.len() == 1 && owner.argument_for(entity).is_none() => {
                format!("`{name}` must take the record's id; mark that argument with `#[field(references = …)]`")
            }
            Some(_) => return None,
        };
        Some(format!("transition `{}`: {why}", transition.name))
    });
    wrong.collect()
}

fn operations(registry: &Registry, declared: &Declared) -> Vec<String> {
    let mut mistakes = Vec::new();
    for operation in registry.operations.iter().filter(|operation| !operation.builtin) {
        let name = operation.name;
        let is_tool = operation.exposure == Exposure::Everywhere;
        if let Some(word) = declared.forbidden_words.iter().find(|word| is_tool && name.contains(**word)) {
            mistakes.push(format!("tool `{name}` has the forbidden word `{word}`; rename it or mark it `rest_only`"));
        }
        for (_, state) in operation.states.iter().filter(|(id, _)| !declared.states.contains(id)) {
            mistakes.push(format!("operation `{name}` needs a `{state}`; give it with `App::state`"));
        }
        let own = operation.automation.iter().flat_map(|automation| automation.mistakes(registry, operation));
        mistakes.extend(own.map(|why| format!("operation `{name}`: {why}")));
        let path = operation.route.map_or("", |(_, path)| path);
        for parameter in path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
            if operation.input["properties"].get(parameter).is_none() {
                mistakes.push(format!("operation `{name}` has `{{{parameter}}}` in its route, but not in its input"));
            }
        }
    }
    mistakes
}

/// Words of the query language that look like tools, once an application has a tool such as `count_stock`.
const QUERY_WORDS: [&str; 8] =
    ["count_distinct", "not_in", "is_null", "starts_with", "ends_with", "from_step", "next_cursor", "next_text_offset"];

/// A guide that sends a model to a tool that does not exist costs it turns.
fn tools_in_guides(registry: &Registry) -> Vec<String> {
    let tools = registry.operations.iter().filter(|operation| operation.exposure == Exposure::Everywhere);
    let tools: Vec<&str> = tools.map(|operation| operation.name).collect();
    let inputs: String = registry.operations.iter().map(|operation| operation.input.to_string()).collect();
    let means_something_else = |word: &str| {
        let in_entity = |entity: &Entity| {
            let is_move = entity.transitions().any(|(_, transition)| transition.name == word);
            entity.name == word || entity.field(word).is_some() || entity.relation(word).is_some() || is_move
        };
        registry.entities.iter().any(in_entity)
            || inputs.contains(&format!("\"{word}\""))
            || QUERY_WORDS.contains(&word)
    };
    let mut mistakes = Vec::new();
    for guide in registry.guides.iter().chain(registry.prompts.iter().map(|prompt| &prompt.text)) {
        let named = guide.tools_named(&tools).into_iter();
        for word in named.filter(|word| !tools.contains(word) && !means_something_else(word)) {
            mistakes.push(format!("guide `{}` names the tool `{word}`, which does not exist", guide.topic));
        }
    }
    mistakes
}
