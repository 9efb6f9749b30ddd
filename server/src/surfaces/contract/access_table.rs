//! Who may do what, as Markdown, so that a change of rules shows in review.

use crate::schema::{Action, Entity, Exposure, Field, Operation, Registry, Rule, Source};

const LEGEND: &str = "\
Written by `cargo xtask gen`; do not edit.

An `admin` passes every rule but `never`. Only `public` admits callers who are not signed in. In an entity with tenants,
every other rule also needs membership of the record's tenant, and a tenant role includes the roles above it.";

fn cell(rule: &Rule) -> String {
    format!("`{}`", rule.text.replace('|', "\\|"))
}

fn table(title: &str, headings: &[&str], rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let lines = [headings.join(" | "), vec!["---"; headings.len()].join(" | ")]
        .into_iter()
        .chain(rows.iter().map(|row| row.join(" | ")));
    format!("\n## {title}\n\n{}", lines.map(|line| format!("| {line} |\n")).collect::<String>())
}

fn named(name: &str, tenanted: bool, exposure: Exposure) -> String {
    let surface = match exposure {
        Exposure::Everywhere => "",
        Exposure::RestOnly => " (REST only)",
        Exposure::Internal => " (internal)",
    };
    format!("{name}{}{surface}", if tenanted { " (per tenant)" } else { "" })
}

fn field_row(entity: &Entity, field: &Field) -> Option<Vec<String>> {
    let read = if field.is_secret() { Some("nobody (secret)".into()) } else { field.read.as_ref().map(cell) };
    let write = match field.source {
        Source::CallerId | Source::CallerEmail => Some("set from the caller".into()),
        _ if !field.transitions.is_empty() => Some("by transitions".into()),
        _ => match (
            field.write.as_ref().or(field.read.as_ref()).map(cell),
            field.immutable && entity.tenant != Some(field.index),
        ) {
            (rule, true) => Some(format!("{} at creation only", rule.unwrap_or_default()).trim().to_owned()),
            (rule, false) => rule,
        },
    };
    let or_usual = |rule: Option<String>| rule.unwrap_or_else(|| "as the record".into());
    (read.is_some() || write.is_some())
        .then(|| vec![format!("{}.{}", entity.name, field.name), or_usual(read), or_usual(write)])
}

fn operation_row(operation: &Operation) -> Vec<String> {
    let (effect, undo) = match (operation.writes(), operation.takes_confirm()) {
        (false, _) => ("reads", String::new()),
        (true, destroys) => (
            if destroys { "destroys" } else { "writes" },
            if operation.outside_effects { "nobody".into() } else { cell(&operation.undo) },
        ),
    };
    vec![named(operation.name, false, operation.exposure), effect.into(), cell(&operation.access), undo]
}

pub fn markdown(registry: &Registry) -> String {
    let entities = registry.entities.iter().map(|entity| {
        let rules = Action::ALL.map(|action| {
            if action == Action::Restore && !entity.soft_delete { String::new() } else { cell(entity.rules.of(action)) }
        });
        [named(entity.name, entity.tenanted, entity.exposure)].into_iter().chain(rules).collect()
    });
    let fields =
        registry.entities.iter().flat_map(|entity| entity.fields.iter().filter_map(|field| field_row(entity, field)));
    let transitions = registry.entities.iter().flat_map(|entity| {
        entity.transitions().map(|(_, each)| {
            vec![
                format!("{}.{}", entity.name, each.name),
                each.from.join(", "),
                each.to.into(),
                cell(&each.access),
                cell(&each.undo),
            ]
        })
    });
    let operations = registry.operations.iter().filter(|operation| !operation.is_generic()).map(operation_row);
    let roles = [("Global roles", registry.roles.global()), ("Tenant roles, highest first", registry.roles.tenant())];
    let roles: String = roles
        .iter()
        .filter(|(_, roles)| !roles.is_empty())
        .map(|(title, roles)| format!("- {title}: {}\n", roles.join(", ")))
        .collect();
    [
        format!("# Who may do what\n\n{LEGEND}\n\n{roles}"),
        table("Entities", &["Entity", "Read", "Create", "Update", "Delete", "Restore"], entities.collect()),
        table("Fields", &["Field", "Read", "Write"], fields.collect()),
        table("Transitions", &["Transition", "From", "To", "Who", "Undo"], transitions.collect()),
        table("Operations", &["Operation", "Effect", "Who", "Undo"], operations.collect()),
    ]
    .concat()
}
