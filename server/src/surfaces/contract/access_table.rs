//! Who may do what, as Markdown, so that a change of rules shows in review.

use crate::schema::{
    Action, ApprovalRule, Entity, Exposure, Field, Operation, Registry, Rule, Source, Test, Transition, UntrustedPolicy,
};

const LEGEND: &str = "\
Written by `cargo xtask gen`; do not edit.

An `admin` passes every rule but `never`. Only `public` admits callers who are not signed in. In an entity with tenants,
every other rule also needs membership of the record's tenant, and a tenant role includes the roles above it.
Beside any approvals below, an agent needs its user's approval for what cannot be undone, changes who has access, or goes over its budget.";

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
        Source::Series => Some("numbered by the server".into()),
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
    let marks = [(field.withheld, " (withheld from agents)"), (field.untrusted, " (untrusted)")];
    let marks: String = marks.into_iter().filter(|(is_set, _)| *is_set).map(|(_, mark)| mark).collect();
    (read.is_some() || write.is_some() || !marks.is_empty())
        .then(|| vec![format!("{}.{}{marks}", entity.name, field.name), or_usual(read), or_usual(write)])
}

fn who_moves(transition: &Transition) -> String {
    match (transition.operation, &transition.access.test) {
        (Some(operation), Test::Public) => format!("by {operation}"),
        (Some(operation), _) => format!("by {operation}, and {}", cell(&transition.access)),
        (None, _) => cell(&transition.access),
    }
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

fn approval_row(name: &str, entity: Option<&Entity>, rule: &ApprovalRule) -> Vec<String> {
    let by = rule.by.as_ref().map_or("the proposer's user".into(), cell)
        + if rule.not_proposer { ", not the proposer" } else { "" };
    vec![
        name.into(),
        rule.subject(entity),
        rule.when.as_ref().map_or("always".into(), cell),
        rule.audience().into(),
        by,
    ]
}

fn approvals(registry: &Registry) -> String {
    let entities = registry
        .entities
        .iter()
        .flat_map(|entity| entity.approvals.iter().map(|rule| approval_row(entity.name, Some(entity), rule)));
    let operations = registry
        .operations
        .iter()
        .flat_map(|each| each.approvals.iter().map(|rule| approval_row(each.name, None, rule)));
    let declared =
        table("Approvals", &["Of", "On", "When", "Binds", "Approved by"], entities.chain(operations).collect());
    let after_untrusted = registry.after_untrusted.as_ref().map(|UntrustedPolicy { duration, names, .. }| {
        let safe = if names.is_empty() { String::new() } else { format!(", but for `{}`", names.join("`, `")) };
        format!(
            "\nFor {} s after an agent has read untrusted text, all its writes need approval{safe}.\n",
            duration.as_secs()
        )
    });
    declared + &after_untrusted.unwrap_or_default()
}

fn automations(registry: &Registry) -> String {
    let rows = registry.automations().map(|(operation, automation)| {
        let start = match (&automation.trigger, automation.schedule) {
            (Some(trigger), _) => {
                let actions: Vec<_> = trigger.actions.iter().map(|action| action.name()).collect();
                let when = trigger.when.as_ref().map(|when| format!(" where {}", cell(when))).unwrap_or_default();
                format!("{} of {}{when}", actions.join(", "), trigger.entity)
            }
            (_, Some(schedule)) => format!("`{}` in {}", schedule.cron, schedule.zone),
            _ => "code".into(),
        };
        let roles: Vec<_> = automation.roles.iter().map(|role| role.name).collect();
        let share = automation.share.as_ref().map(cell).unwrap_or_default();
        vec![operation.name.into(), start, automation.identity.into(), roles.join(", "), share, cell(&operation.undo)]
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort();
    table("Started by the application", &["Operation", "Started by", "Acts as", "Roles", "Shared with", "Undo"], rows)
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
                who_moves(each),
                if each.operation.is_some() { "as the operation".into() } else { cell(&each.undo) },
            ]
        })
    });
    let operations = registry
        .operations
        .iter()
        .filter(|operation| !operation.is_generic() && operation.automation.is_none())
        .map(operation_row);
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
        automations(registry),
        approvals(registry),
    ]
    .concat()
}
