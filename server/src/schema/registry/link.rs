//! Gathers declarations into a registry, and links each reference to both its ends.

use std::any::TypeId;

use super::{
    Declaration, RUNS_MODULE, Registry, TENANCY_MODULE,
    approval::UntrustedPolicy,
    checks,
    entity::{Entity, Relation},
    guide::Guide,
    operation::{CoreTool, Operation},
    prompt::Prompt,
    role::Roles,
    rule_checks,
};
use crate::schema::{Constraints, Kind, Reference, Result, Shape, WideReference};

/// The Rust paths below which the built-in declarations are.
const RUNTIME: [&str; 2] = ["onefold::modules", "onefold::surfaces"];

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
    pub prompts: Vec<(&'static str, &'static str)>,
    pub forbidden_words: Vec<&'static str>,
    pub states: Vec<TypeId>,
    pub after_untrusted: Option<UntrustedPolicy>,
    /// Entities that are made at run time.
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
        match RUNTIME.iter().find_map(|root| child_of(path, root)) {
            Some(TENANCY_MODULE) => self.roles.owner().map(|_| (TENANCY_MODULE, true)),
            Some(RUNS_MODULE) => Some((RUNS_MODULE, true)),
            Some(_) => Some(("system", true)),
            None => self.roots.iter().find_map(|root| child_of(path, root)).map(|module| (module, false)),
        }
    }

    /// Whether some entity is stored in a table that Onefold did not make, and if so, whether one of those can be written.
    pub fn adopts(&self) -> Option<bool> {
        let declared = inventory::iter::<Declaration>.into_iter().filter_map(|declaration| match declaration {
            Declaration::Entity(path, describe) => self.module_of(path).map(|_| describe()),
            Declaration::Operation(..) => None,
        });
        let adopted = declared.map(|entity| &entity.mapping).chain(self.entities.iter().map(|entity| &entity.mapping));
        adopted.filter(|mapping| !mapping.is_owned).map(|mapping| !mapping.is_read_only).max()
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
        entities.extend(self.entities.iter().cloned());
        if !operations.iter().any(Operation::is_background) {
            operations.retain(|operation| !operation.builtin || operation.module != RUNS_MODULE);
        }

        for operation in &mut operations {
            mistakes.extend(operation.complete().err().map(|why| format!("operation `{}`: {why}", operation.name)));
        }
        // The linker decides the order of discovery, and generated files must not depend on it.
        entities.sort_by_key(|entity| (entity.builtin, entity.module, entity.name));
        operations.sort_by_key(|operation| {
            let place = operation.tool.map_or(u8::MAX, |tool| tool as u8).min(CoreTool::ListServices as u8 + 1);
            (!operation.builtin, place, operation.writes(), operation.module, operation.name)
        });
        for entity in &mut entities {
            let mut triggers =
                operations.iter().filter_map(|operation| operation.automation.as_ref()?.trigger.as_ref());
            entity.is_watched = triggers.any(|trigger| trigger.entity == entity.name);
            compile_fields(entity, &mut mistakes);
        }
        link(&mut entities, &mut mistakes);
        super::search::link(&mut entities, &mut mistakes);
        let mut guides = Vec::new();
        for (topic, text) in &self.guides {
            match Guide::parse(topic, text, &self.roles, None) {
                Ok(guide) => guides.push(guide),
                Err(why) => mistakes.push(format!("guide `{topic}`: {why}")),
            }
        }

        let mut prompts = Vec::new();
        for (name, text) in &self.prompts {
            match Prompt::parse(name, text, &self.roles, &entities) {
                Ok(prompt) => prompts.push(prompt),
                Err(why) => mistakes.push(format!("prompt `{name}`: {why}")),
            }
        }

        let roles = self.roles.clone();
        let approvals =
            entities.iter().map(|entity| &entity.approvals).chain(operations.iter().map(|each| &each.approvals));
        let has_approvals_for_everyone = approvals.flatten().any(|approval| approval.everyone);
        let (name, version, mut policy) = (self.name, self.version, self.after_untrusted.clone());
        let mut registry = Registry {
            name,
            version,
            entities,
            operations,
            roles,
            guides,
            prompts,
            after_untrusted: None,
            has_approvals_for_everyone,
        };
        mistakes.extend(policy.iter_mut().flat_map(|policy| policy.link(&registry)));
        registry.after_untrusted = policy;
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

/// The position of a reference's target, and of the fields there.
fn far_end(entities: &[Entity], entity: &Entity, wide: &WideReference) -> Result<(usize, Vec<usize>), String> {
    let WideReference { fields, keys, reference: Reference { target, .. } } = wide;
    let found = entities.iter().position(|other| other.name == *target).and_then(|at| {
        let named = keys.iter().map(|name| Some(entities[at].field(name)?.index)).collect::<Option<Vec<_>>>()?;
        Some((at, if keys.is_empty() { entities[at].key.clone() } else { named }))
    });
    found.filter(|(_, keys)| keys.len() == fields.len()).ok_or_else(|| match (*target, fields.as_slice()) {
        ("tenant", _) => format!("entity `{}` has tenants, so declare tenant roles in `roles!`", entity.name),
        (_, [field]) if keys.is_empty() => format!(
            "field `{}.{}` refers to `{target}`, which must be in this application and have one key field",
            entity.name, entity.fields[*field].name
        ),
        _ => format!("entity `{}` refers to `{target}`, which must have one field for each of `fields`", entity.name),
    })
}

fn link(entities: &mut [Entity], mistakes: &mut Vec<String>) {
    let mut relations = Vec::new();
    for (source, entity) in entities.iter().enumerate() {
        let plain = entity.fields.iter().filter_map(|field| {
            Some(WideReference { fields: vec![field.index], keys: Vec::new(), reference: field.reference.clone()? })
        });
        for wide in plain.chain(entity.references.iter().cloned()) {
            let Ok((target, keys)) = far_end(entities, entity, &wide).map_err(|why| mistakes.push(why)) else {
                continue;
            };
            let WideReference { fields, reference, .. } = wide;
            let is_within = |set: &Vec<usize>| !set.is_empty() && set.iter().all(|at| fields.contains(at));
            let one_to_one = entity.uniques.iter().chain([&entity.key]).any(is_within);
            let Some(((&here, own), (&there, far))) = fields.leak().split_last().zip(keys.leak().split_last()) else {
                continue;
            };
            let name = Some(reference.relation);
            relations
                .push((source, Relation { name, target, here, there, also: [own, far], many: false, on_delete: None }));
            // What is unique only within a tenant can still refer to one global record from many.
            let many = !one_to_one || (entity.tenanted && entities[target].tenant.is_none());
            let (name, on_delete) = (reference.inverse, Some(reference.on_delete));
            relations.push((
                target,
                Relation { name, target: source, here: there, there: here, also: [far, own], many, on_delete },
            ));
        }
    }
    for (index, relation) in relations {
        entities[index].relations.push(relation);
    }
}
