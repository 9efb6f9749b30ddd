//! Checks that every rule can be evaluated: its roles, paths and types are right, and `via` makes no circle.

use super::{
    Hop, Registry,
    approval::ApprovalRule,
    entity::Entity,
    field::Field,
    role::Reach,
    rule::{Action, Operand, Rule, Test},
};
use crate::schema::{Kind, Result, spelling};

pub fn run(registry: &'static Registry) -> Vec<String> {
    let mut mistakes = Vec::new();
    let mut check = |place: String, entity, action, rule: &Rule| {
        let checker = Checker { registry, action, depth: 0 };
        mistakes.extend(checker.test(entity, &rule.test).err().map(|why| format!("{place}, `{}`: {why}", rule.text)));
    };
    // The built-in rules name relations that exist only where the application has tenants.
    for entity in registry.entities.iter().filter(|entity| !entity.builtin) {
        let name = entity.name;
        for action in Action::ALL.into_iter().filter(|action| *action != Action::Restore || entity.soft_delete) {
            check(format!("the {} rule of `{name}`", action.name()), Some(entity), action, entity.rules.of(action));
        }
        for field in &entity.fields {
            for (action, rule) in [(Action::Read, &field.read), (Action::Update, &field.write)] {
                rule.iter()
                    .for_each(|rule| check(format!("a rule of `{name}.{}`", field.name), Some(entity), action, rule));
            }
        }
        for rule in entity.approvals.iter().flat_map(|approval| approval.when.iter().chain(&approval.by)) {
            check(format!("an approval of `{name}`"), Some(entity), Action::Update, rule);
        }
        for (_, transition) in entity.transitions() {
            for rule in [&transition.access, &transition.undo] {
                check(format!("transition `{}` of `{name}`", transition.name), Some(entity), Action::Update, rule);
            }
        }
    }
    for (operation, automation) in registry.automations() {
        let place = || format!("operation `{}`", operation.name);
        automation.share.iter().for_each(|rule| check(place(), None, Action::Read, rule));
        if let Some(trigger) = &automation.trigger {
            trigger.when.iter().for_each(|rule| check(place(), registry.entity(trigger.entity), Action::Update, rule));
        }
    }
    for operation in &registry.operations {
        for rule in [&operation.access, &operation.undo] {
            check(format!("operation `{}`", operation.name), None, Action::Read, rule);
        }
        for ApprovalRule { when, by, .. } in &operation.approvals {
            let place = || format!("an approval of `{}`", operation.name);
            when.iter().for_each(|rule| check(place(), operation.arguments.as_ref(), Action::Read, rule));
            by.iter().for_each(|rule| check(place(), None, Action::Read, rule));
        }
    }
    mistakes
}

#[derive(Clone, Copy)]
struct Checker {
    registry: &'static Registry,
    action: Action,
    depth: usize,
}

impl Checker {
    fn test(self, entity: Option<&'static Entity>, test: &Test) -> Result<(), String> {
        let needs_tenant = |what: &str| match entity {
            Some(entity) if entity.tenant.is_none() => {
                Err(format!("{what} holds in a tenant, and `{}` is not declared `tenant`", entity.name))
            }
            _ => Ok(()),
        };
        match (test, entity) {
            (Test::Member, _) => needs_tenant("`member`"),
            (Test::Staff, _) => needs_tenant("`staff`"),
            (Test::Role(name), _) => match self.registry.roles.get(name) {
                None => Err(format!("`{name}` is not among this application's roles")),
                Some(role) if role.reach != Reach::Global => needs_tenant(&format!("the role `{name}`")),
                Some(_) => Ok(()),
            },
            (Test::Not(inner), _) => self.test(entity, inner),
            (Test::All(parts) | Test::Any(parts), _) => parts.iter().try_for_each(|part| self.test(entity, part)),
            (Test::Via(name, action), Some(entity)) => {
                let target = self.walk(entity, &[name])?;
                let action = action.unwrap_or(self.action);
                if self.depth > 8 {
                    return Err("`via` leads in a circle; write the condition out".into());
                }
                Self { action, depth: self.depth + 1, ..self }.test(Some(target), &target.rules.of(action).test)
            }
            (Test::Some([before @ .., last], inner), Some(entity)) => {
                self.test(Some(self.hop(self.walk(entity, before)?, last)?.target), inner)
            }
            (Test::Chain(name, inner), Some(entity)) => match self.hop(entity, name)? {
                hop if !hop.also[0].is_empty() => {
                    Err(format!("a chain needs a relation by one field, and `{name}` has several"))
                }
                Hop { target, .. } if target.name == entity.name => self.test(Some(entity), inner),
                Hop { target, .. } => Err(format!(
                    "a chain needs a relation from `{}` to itself, and `{name}` leads to `{}`",
                    entity.name, target.name
                )),
            },
            (Test::Changed(name), Some(entity)) if entity.computed_field(name).is_some() => {
                Err(format!("`{name}` is computed, so ask whether its parts have changed"))
            }
            (Test::Changed(name), Some(entity)) => self.field_of(entity, &Operand::New(name)).map(drop),
            (Test::Missing(operand), Some(entity)) => self.field_of(entity, operand).map(drop),
            (Test::Compare(left, _, right), Some(entity)) => self.comparison(entity, left, right),
            _ => Ok(()),
        }
    }

    fn hop(self, entity: &'static Entity, name: &str) -> Result<Hop, String> {
        self.registry.hop(entity, name).ok_or_else(|| {
            let names: Vec<_> = entity.relations.iter().filter_map(|relation| relation.name).collect();
            spelling::unknown(&format!("relation of `{}`:", entity.name), name, &names)
        })
    }

    fn walk(self, entity: &'static Entity, relations: &[&str]) -> Result<&'static Entity, String> {
        relations.iter().try_fold(entity, |entity, name| match self.hop(entity, name)? {
            hop if hop.many => Err(format!("`{name}` leads to many records; write `{name}.some(…)`")),
            hop => Ok(hop.target),
        })
    }

    fn field_of(self, entity: &'static Entity, operand: &Operand) -> Result<Option<&'static Field>, String> {
        let (entity, name) = match operand {
            Operand::Path([relations @ .., name]) => (self.walk(entity, relations)?, name),
            Operand::Old(name) | Operand::New(name) => (entity, name),
            _ => return Ok(None),
        };
        entity
            .field(name)
            .or(entity.computed_field(name).filter(|_| matches!(operand, Operand::Path(_))))
            .map(Some)
            .ok_or_else(|| {
                let names: Vec<_> = entity.fields.iter().map(|field| field.name).collect();
                spelling::unknown(&format!("field of `{}`:", entity.name), name, &names)
            })
    }

    fn comparison(self, entity: &'static Entity, left: &Operand, right: &Operand) -> Result<(), String> {
        if matches!((left, right), (Operand::Path([_, _, ..]), Operand::Path([_, _, ..]))) {
            return Err("only one side of a comparison may follow a relation".into());
        }
        let (field, other, other_field) = match (self.field_of(entity, left)?, self.field_of(entity, right)?) {
            (Some(field), other_field) => (field, right, other_field),
            (None, Some(field)) => (field, left, None),
            (None, None) => return Err("one side of a comparison must be a field".into()),
        };
        let fits = match other {
            Operand::CallerId => matches!(field.kind, Kind::Uuid),
            Operand::CallerEmail => matches!(field.kind, Kind::Text),
            Operand::Literal(value) => field.kind.is_scalar() && field.kind.parse_present(value).is_ok(),
            _ => other_field.is_some_and(|other| field.kind.is_like(&other.kind)),
        };
        if fits { Ok(()) } else { Err(format!("`{}` is {}, and the other side is not", field.name, field.kind.name())) }
    }
}
