//! Gathers declarations into a registry, and links each reference to both its ends.

use std::any::TypeId;

use super::{Declaration, Entity, Guide, Operation, Registry, Relation, Roles, checks, rule_checks};
use crate::value::{Constraints, Kind, Shape};

/// The Rust paths of the built-in declarations, and of those among them that only some applications get.
const RUNTIME: [&str; 5] = ["onefold::builtin", "onefold::identity", "onefold::links", RUNS, TENANCY];
const RUNS: &str = "onefold::runs";
const TENANCY: &str = "onefold::tenancy";

/// The built-in tools that are listed first, in the order in which a model meets them.
const FIRST_TOOLS: [&str; 11] = [
    "list_entities",
    "get_entity_meta",
    "list_records",
    "get_record",
    "create_record",
    "update_record",
    "delete_record",
    "restore_record",
    "get_audit",
    "bulk_delete_records",
    "list_services",
];

/// What an application says about itself.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub name: &'static str,
    pub version: &'static str,
    /// Rust paths whose every child is a module.
    pub roots: Vec<&'static str>,
    pub roles: Roles,
    /// Each guide's topic and text.
    pub guides: Vec<(&'static str, &'static str)>,
    pub forbidden_words: Vec<&'static str>,
    pub states: Vec<TypeId>,
    /// Entities made at run time, so that a test can edit them.
    #[cfg(test)]
    pub entities: Vec<Entity>,
}

fn child_of(path: &'static str, root: &'static str) -> Option<&'static str> {
    match path.strip_prefix(root)? {
        "" => root.rsplit("::").next(),
        rest => rest.strip_prefix("::")?.split("::").next(),
    }
}

impl Declared {
    /// The module that a declaration at `path` belongs to and whether it is built in, or `None` where it is not ours.
    fn module_of(&self, path: &'static str) -> Option<(&'static str, bool)> {
        if RUNTIME.iter().any(|root| child_of(path, root).is_some()) {
            return match child_of(path, TENANCY) {
                Some(_) => self.roles.owner().map(|_| (super::TENANCY_MODULE, true)),
                None if child_of(path, RUNS).is_some() => Some((super::RUNS_MODULE, true)),
                None => Some(("system", true)),
            };
        }
        self.roots.iter().find_map(|root| child_of(path, root)).map(|module| (module, false))
    }

    /// The registry, or every mistake in the declarations. `adjust` sees it before it is frozen.
    pub fn build(&self, adjust: impl FnOnce(&mut Registry)) -> Result<&'static Registry, Vec<String>> {
        let mut mistakes = Vec::new();
        let (mut entities, mut operations) = (Vec::new(), Vec::new());
        for declaration in inventory::iter::<Declaration> {
            let (Declaration::Entity(path, _) | Declaration::Operation(path, _)) = declaration;
            let Some((module, builtin)) = self.module_of(path) else { continue };
            match declaration {
                Declaration::Entity(_, describe) => entities.push(Entity { module, ..describe().clone() }),
                Declaration::Operation(_, describe) => operations.push(Operation { module, builtin, ..describe() }),
            }
        }
        #[cfg(test)]
        entities.extend(self.entities.iter().cloned());
        if !operations.iter().any(Operation::is_background) {
            operations.retain(|operation| !operation.builtin || operation.module != super::RUNS_MODULE);
        }
        // The linker decides the order of discovery, and generated files must not depend on it.
        entities.sort_by_key(|entity| (entity.builtin, entity.module, entity.name));
        operations.sort_by_key(|operation| {
            let place = FIRST_TOOLS.iter().position(|name| *name == operation.name).unwrap_or(FIRST_TOOLS.len());
            (!operation.builtin, place, operation.writes(), operation.module, operation.name)
        });

        for operation in &mut operations {
            mistakes.extend(operation.complete().err().map(|why| format!("operation `{}`: {why}", operation.name)));
        }
        for entity in &mut entities {
            compile_fields(entity, &mut mistakes);
        }
        link(&mut entities, &mut mistakes);
        let mut guides = Vec::new();
        for (topic, text) in &self.guides {
            match Guide::parse(topic, text, &self.roles) {
                Ok(guide) => guides.push(guide),
                Err(why) => mistakes.push(format!("guide `{topic}`: {why}")),
            }
        }

        let roles = self.roles.clone();
        let mut registry = Registry { name: self.name, version: self.version, entities, operations, roles, guides };
        adjust(&mut registry);
        let registry: &'static Registry = Box::leak(Box::new(registry));
        mistakes.extend(checks::run(registry, self));
        mistakes.extend(rule_checks::run(registry));
        if mistakes.is_empty() { Ok(registry) } else { Err(mistakes) }
    }
}

fn compile_fields(entity: &mut Entity, mistakes: &mut Vec<String>) {
    for field in &mut entity.fields {
        let compiled = Constraints::new(&field.kind, &field.limits).and_then(|constraints| {
            field.constraints = constraints;
            if let Kind::Json(Some(schema)) = field.kind {
                field.shape = Some(Shape::compile(&schema())?);
            }
            Ok(())
        });
        mistakes.extend(compiled.err().map(|why| format!("field `{}.{}`: {why}", entity.name, field.name)));
    }
}

fn link(entities: &mut [Entity], mistakes: &mut Vec<String>) {
    let mut relations = Vec::new();
    for (source, entity) in entities.iter().enumerate() {
        for field in &entity.fields {
            let Some(reference) = &field.reference else { continue };
            let found = entities.iter().position(|other| other.name == reference.target);
            let Some((target, &[key])) = found.map(|target| (target, entities[target].key.as_slice())) else {
                mistakes.push(match reference.target {
                    "tenant" => format!("entity `{}` has tenants, so declare tenant roles in `roles!`", entity.name),
                    target => format!(
                        "field `{}.{}` refers to `{target}`, which must be in this application and have one key field",
                        entity.name, field.name
                    ),
                });
                continue;
            };
            let one_to_one = entity.uniques.iter().chain([&entity.key]).any(|set| *set == [field.index]);
            let (name, here) = (Some(reference.relation), field.index);
            relations.push((source, Relation { name, target, here, there: key, many: false, on_delete: None }));
            // What is unique only within a tenant can still refer to one global record from many.
            let many = !one_to_one || (entity.tenanted && entities[target].tenant.is_none());
            let (name, on_delete) = (reference.inverse, Some(reference.on_delete));
            relations.push((target, Relation { name, target: source, here: key, there: here, many, on_delete }));
        }
    }
    for (index, relation) in relations {
        entities[index].relations.push(relation);
    }
}
