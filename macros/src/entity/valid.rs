//! The mistakes that show in one entity's declaration.

use syn::Type;

use super::ast::{Entity, Field};
use crate::{mistakes::Mistakes, syntax};

const KEPT_FIELDS: [&str; 5] = ["version", "created_at", "updated_at", "deleted_at", "tenant_id"];
/// Words with a meaning in filters, and the columns that PostgreSQL keeps for itself.
const RESERVED_FIELDS: [&str; 9] = ["and", "or", "not", "tableoid", "xmin", "xmax", "cmin", "cmax", "ctid"];
const BUILTIN_ENTITIES: [&str; 5] = ["user", "tenant", "membership", "invitation", "run"];

pub fn check(entity: &Entity, mistakes: &mut Mistakes) {
    let Entity { name, options, ident, .. } = entity;
    let is_runtime_name =
        BUILTIN_ENTITIES.contains(&name.as_str()) || ["onefold_", "sqlite_", "pg_"].iter().any(|p| name.starts_with(p));
    if is_runtime_name && !options.has("__builtin") {
        mistakes.add(
            ident,
            format!("the entity name `{name}` is reserved for the runtime and the databases; choose another"),
        );
    }
    options.exclude("internal", "rest_only", "an internal entity is on no surface", mistakes);
    if let Some(restore) = entity.access.get("restore").filter(|_| !options.has("soft_delete")) {
        mistakes.add(restore.path(), "only an entity with `soft_delete` can be restored; add it, or remove this rule");
    }
    keys(entity, mistakes);
    for field in &entity.computed {
        let is_reserved = KEPT_FIELDS.iter().chain(&RESERVED_FIELDS).any(|name| *name == field.name);
        if is_reserved
            || entity.fields.iter().chain(&entity.computed).filter(|other| other.name == field.name).count() > 1
        {
            mistakes.add(&field.ident, format!("the name `{}` is taken; choose another", field.name));
        }
        for other in field.options.other_than("computed") {
            mistakes.add(
                other,
                "a computed field takes no other option: it is not stored, and shows only what the caller may read",
            );
        }
        field
            .transitions
            .iter()
            .for_each(|transition| mistakes.add(&transition.ident, "a computed field has no transitions"));
    }

    let mut transitions = Vec::new();
    for (at, field) in entity.fields.iter().enumerate() {
        let name = field.name.as_str();
        if KEPT_FIELDS.contains(&name) && (!entity.is_adopted() || name == "version") {
            let mend =
                if name == "tenant_id" { "declare the entity `tenant`" } else { "remove it, or choose another name" };
            mistakes.add(&field.ident, format!("`{name}` is reserved: the runtime adds this field; {mend}"));
        } else if RESERVED_FIELDS.contains(&name) {
            mistakes
                .add(&field.ident, format!("`{name}` is reserved by filters or by PostgreSQL; choose another name"));
        } else if entity.fields[..at].iter().any(|earlier| earlier.name == name) {
            mistakes.add(&field.ident, format!("the field name `{name}` is taken twice; rename one"));
        }
        self::field(entity, field, mistakes);
        for transition in &field.transitions {
            if transitions.contains(&&transition.ident) {
                mistakes.add(&transition.ident, "this entity has a transition of this name already; rename one");
            }
            transitions.push(&transition.ident);
        }
    }
}

fn keys(entity: &Entity, mistakes: &mut Mistakes) {
    let keys = entity.keys();
    match keys.first() {
        None if entity.is_adopted() => {}
        None => mistakes.add(&entity.ident, "an entity needs a key; mark a field with `#[field(key)]`"),
        Some(key) if entity.options.has("tenant") && !entity.generates(key) => mistakes.add(
            &key.ident,
            "a tenant's records have keys that the server makes; use one `Uuid` or integer key, and `unique` for this",
        ),
        Some(_) => {}
    }
    for key in keys {
        if key.is_nullable() || syntax::is_named(&key.ty, &["f64", "Vec", "Json", "Secret"]) {
            mistakes.add(&key.ty, "this cannot be a key; use an integer, a `Uuid` or a `String`");
        }
        for hiding in ["read", "withheld"] {
            key.options.exclude("key", hiding, "whoever sees a record sees its key", mistakes);
        }
    }
}

fn field(entity: &Entity, field: &Field, mistakes: &mut Mistakes) {
    let options = &field.options;
    let mut demand = |option: &str, holds: bool, mend: &str| {
        if let Some(meta) = options.get(option).filter(|_| !holds) {
            mistakes.add(meta, format!("`{option}` {mend}"));
        }
    };
    let is = |names: &[&str]| syntax::is_named(field.value_type(), names);
    let is_number = is(&["i16", "i32", "i64", "f64", "Decimal"]);
    let is_plain = is_number || is(&["bool", "Uuid", "Date", "Timestamp"]);
    demand("len", !is_plain, "applies to text and lists; bound a number with `range`");
    demand("range", !is(&["String", "Vec"]), "applies to numbers; bound the length of text with `len`");
    for option in ["pattern", "email", "url", "search", "ignore_case", "untrusted"] {
        demand(option, !is_plain, "applies to text");
    }
    demand("numbered", is(&["i32", "i64"]) && !field.is_nullable(), "applies to `i32` and `i64`, without an `Option`");
    demand("as_string", is(&["i64"]), "applies to `i64`");
    demand("language", options.has("search") || options.has("label"), "says how `search` stems words; add `search`");
    for option in ["relation", "inverse", "on_delete"] {
        demand(option, options.has("references"), "belongs to a reference; add `references = Entity`");
    }
    let composites = entity.options.lists("unique", &mut Mistakes::default());
    let is_unique = options.has("unique") || composites.iter().flatten().any(|name| *name == field.ident);
    demand("ignore_case", is_unique, "says how `unique` compares; add `unique`");
    let is_named_well = options.has("relation") || field.name.ends_with("_id");
    demand(
        "references",
        is_named_well,
        "needs a name for the relation: add `relation = name`, or end the field's name in `_id`",
    );
    let is_left = options.value("on_delete").and_then(syntax::as_ident).is_some_and(|what| what == "database");
    demand(
        "on_delete",
        !is_left || entity.is_adopted(),
        "can be left to the database only in an entity with a `table`",
    );
    let clears = options.value("on_delete").and_then(syntax::as_ident).is_some_and(|what| what == "set_null");
    demand(
        "on_delete",
        !clears || field.is_nullable(),
        "cannot set a required field to null; make its type an `Option`",
    );

    for option in ["default", "backfill", "write", "set", "key", "unique", "references"] {
        options.exclude("numbered", option, "the runtime counts this field up", mistakes);
    }
    for option in ["default", "write"] {
        options.exclude("set", option, "the runtime fills this field in", mistakes);
    }
    if !matches!(field.ty, Type::Path(_) | Type::Group(_)) {
        mistakes.add(&field.ty, "a field owns its value; use a type such as `String` or `Vec<T>`");
    }
    if let Some(first) = field.transitions.first().filter(|_| field.is_nullable() || !options.has("default")) {
        mistakes.add(&first.ident, "a state machine needs a first state; give the field a `default`, and no `Option`");
    }
}
