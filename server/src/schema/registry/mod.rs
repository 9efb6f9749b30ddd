//! The registry: every entity, operation, role and guide of one application, linked and checked.

pub(super) mod approval;
pub(super) mod automation;
mod checks;
pub(super) mod entity;
pub(super) mod existing;
pub(super) mod field;
pub(super) mod guide;
pub(super) mod link;
pub(super) mod mapping;
pub(super) mod operation;
pub(super) mod prompt;
pub(super) mod record;
pub(super) mod role;
pub(super) mod rule;
mod rule_checks;
pub(super) mod search;

use automation::Automation;
use entity::{Entity, Relation};
use field::{Field, OnDelete};
use guide::Guide;
use operation::Operation;
use record::Record;
use role::Roles;

use self::approval::UntrustedPolicy;

/// The module of the built-in entities and operations that only applications with tenants get.
pub const TENANCY_MODULE: &str = "tenancy";

/// The module of the tools that only applications with background operations get.
pub const RUNS_MODULE: &str = "runs";

/// What a macro leaves for the registry to find, with the Rust path of the module that declared it.
pub enum Declaration {
    Entity(&'static str, fn() -> &'static Entity),
    Operation(&'static str, fn() -> Operation),
}

inventory::collect!(Declaration);

/// Built once for an application and kept until the process ends, so that descriptors are plain `'static` references.
#[derive(Debug)]
pub struct Registry {
    pub name: &'static str,
    pub version: &'static str,
    pub entities: Vec<Entity>,
    /// The built-in ones first.
    pub operations: Vec<Operation>,
    pub roles: Roles,
    pub guides: Vec<Guide>,
    pub prompts: Vec<prompt::Prompt>,
    pub after_untrusted: Option<UntrustedPolicy>,
    /// Whether some approval binds those who are not agents.
    pub has_approvals_for_everyone: bool,
}

/// A step from a record to its related records.
#[derive(Clone, Copy, Debug)]
pub struct Hop {
    pub name: &'static str,
    pub source: &'static Entity,
    pub target: &'static Entity,
    pub here: &'static Field,
    pub there: &'static Field,
    /// Where the reference has several fields: the positions of the others, here and there.
    pub also: [&'static [usize]; 2],
    pub many: bool,
}

impl Hop {
    /// Each field here, with the one there that has the same value.
    pub fn pairs(self) -> impl Iterator<Item = (&'static Field, &'static Field)> + Clone {
        let others = self.also[0].iter().zip(self.also[1]);
        others
            .map(move |(here, there)| (&self.source.fields[*here], &self.target.fields[*there]))
            .chain([(self.here, self.there)])
    }

    pub fn reversed(self) -> Self {
        let (Self { source, target, here, there, .. }, also) = (self, [self.also[1], self.also[0]]);
        Self { source: target, target: source, here: there, there: here, also, many: true, ..self }
    }

    /// Whether it leads by one field to a record's id.
    pub fn is_by_id(self) -> bool {
        self.also[0].is_empty() && self.target.key == [self.there.index]
    }

    /// What a record has in common with those that it leads to, unless that is null or not at hand.
    pub fn tie(self, record: &Record) -> Option<Vec<String>> {
        let part =
            |field: &Field| record.cell(field).filter(|value| !value.is_null()).map(|value| field.kind.to_text(value));
        self.pairs().map(|(here, _)| part(here)).collect()
    }
}

impl Registry {
    pub fn entity(&self, name: &str) -> Option<&Entity> {
        self.entities.iter().find(|entity| entity.name == name)
    }

    /// By the name that outlives renames, under which the runtime's own tables have it.
    pub fn audited_entity(&self, audit_name: &str) -> Option<&Entity> {
        self.entities.iter().find(|entity| entity.audit_name == audit_name)
    }

    pub fn operation(&self, name: &str) -> Option<&Operation> {
        self.operations.iter().find(|operation| operation.name == name)
    }

    /// The operations that the application starts by itself.
    pub fn automations(&self) -> impl Iterator<Item = (&Operation, &Automation)> {
        // The built-in ones come first.
        let own = self.operations.iter().rev().take_while(|operation| !operation.builtin);
        own.filter_map(|operation| Some((operation, operation.automation.as_ref()?)))
    }

    pub fn has_tenants(&self) -> bool {
        self.roles.owner().is_some()
    }

    /// The topics of `get_guide`, for its description and its errors.
    pub fn guide_index(&self) -> String {
        let topics = self.guides.iter().map(|guide| {
            let audience = guide.audience.map(|role| format!(" (role {role} only)")).unwrap_or_default();
            format!("\n- {}{audience}: {}", guide.topic, guide.summary)
        });
        format!("Topics:{}", topics.collect::<String>())
    }

    pub fn follow(&'static self, source: &'static Entity, relation: &Relation) -> Hop {
        let target = &self.entities[relation.target];
        let (here, there) = (&source.fields[relation.here], &target.fields[relation.there]);
        Hop {
            name: relation.name.unwrap_or_default(),
            source,
            target,
            here,
            there,
            also: relation.also,
            many: relation.many,
        }
    }

    pub fn hop(&'static self, source: &'static Entity, name: &str) -> Option<Hop> {
        source.relation(name).map(|relation| self.follow(source, relation))
    }

    /// The references that records of `entity` hold.
    pub fn references(&'static self, entity: &'static Entity) -> impl Iterator<Item = Hop> {
        let held = entity.relations.iter().filter(|relation| relation.on_delete.is_none());
        held.map(move |relation| self.follow(entity, relation))
    }

    /// The references to records of `entity`, seen from its side.
    pub fn referrers(&'static self, entity: &'static Entity) -> impl Iterator<Item = (Hop, OnDelete)> {
        entity.relations.iter().filter_map(move |relation| Some((self.follow(entity, relation), relation.on_delete?)))
    }
}
