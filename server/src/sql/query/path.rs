//! Resolves a caller's dotted names, such as `album.artist.name`, to what they may see.

use super::{cond::Cond, view::View};
use crate::schema::{Action, Entity, Field, Hop, Result, cannot_cross, limits, spelling};

/// A hop, with what the caller must be allowed to see at each end to take it.
#[derive(Clone, Debug)]
pub struct Step {
    pub hop: Hop,
    pub near: Cond,
    pub far: Cond,
}

impl Step {
    /// Some related record that the caller may see passes `inner`.
    pub fn some(&self, inner: Cond) -> Cond {
        self.near.clone().and(Cond::related(self.hop, self.far.clone().and(inner)))
    }
}

/// A field of the record, or of one reached through relations to one. Where the caller may not see it, it is null.
#[derive(Clone, Debug)]
pub struct Path {
    pub steps: Vec<Step>,
    pub field: &'static Field,
    pub mask: Cond,
}

impl Path {
    pub fn own(field: &'static Field) -> Self {
        Self { steps: Vec::new(), field, mask: Cond::TRUE }
    }

    /// Its field with the entity that has it, given the one that it starts from.
    pub fn end(&self, start: &'static Entity) -> (&'static Entity, &'static Field) {
        (self.steps.last().map_or(start, |step| step.hop.target), self.field)
    }

    /// Whether the value is simply the record's own column.
    pub fn is_plain(&self) -> bool {
        self.steps.is_empty() && self.mask.is(true)
    }

    /// The value is there to see, and passes `test`.
    pub fn test(&self, test: Cond) -> Cond {
        through(&self.steps, self.mask.clone().and(test))
    }
}

pub fn through(steps: &[Step], inner: Cond) -> Cond {
    steps.iter().rev().fold(inner, |inner, step| step.some(inner))
}

/// What a dotted name ends in.
pub enum End {
    Field(&'static Field, Cond),
    Relation(Box<Step>),
}

impl View<'_> {
    pub fn step(&self, hop: Hop) -> Option<Step> {
        let near = self.mask(hop.source, hop.here);
        let far = self.readable(hop.target).and(self.mask(hop.target, hop.there));
        (self.may(hop.target, Action::Read) && !near.is(false) && !far.is(false)).then_some(Step { hop, near, far })
    }

    /// The relations that the caller can follow.
    pub fn steps(&self, entity: &'static Entity) -> Vec<Step> {
        let named = entity.relations.iter().filter(|relation| relation.name.is_some());
        named.filter_map(|relation| self.step(self.registry.follow(entity, relation))).collect()
    }

    fn member(&self, entity: &'static Entity, name: &str) -> Result<End, String> {
        let field = entity.fields.iter().find(|field| field.answers_to(name) && !field.is_secret());
        let field = field.map(|field| (field, self.mask(entity, field))).filter(|(_, mask)| !mask.is(false));
        let relation = || self.registry.hop(entity, name).and_then(|hop| self.step(hop));
        field
            .map(|(field, mask)| End::Field(field, mask))
            .or_else(|| relation().map(Box::new).map(End::Relation))
            .ok_or_else(|| {
                if self.caller.is_some_and(|caller| caller.services.iter().any(|service| service == name)) {
                    return cannot_cross("A join, in a filter, a sort, a group or an expansion,").to_string();
                }
                let fields = self.readable_fields(entity).into_iter().map(|field| field.name);
                let names: Vec<_> = fields.chain(self.steps(entity).iter().map(|step| step.hop.name)).collect();
                spelling::unknown(&format!("{} field", entity.name), name, &names)
            })
    }

    /// The relations before the last name, and what that name is. `taken` hops have been used on the way here.
    pub(super) fn resolve(
        &self,
        mut entity: &'static Entity,
        dotted: &str,
        taken: usize,
    ) -> Result<(Vec<Step>, End), String> {
        let (mut steps, mut names) = (Vec::new(), dotted.split('.').peekable());
        loop {
            let name = names.next().unwrap_or_default();
            match self.member(entity, name)? {
                End::Relation(_) if taken + steps.len() >= limits::RELATION_HOPS => {
                    return Err(format!(
                        "Follows more than {} relations; start from a nearer entity.",
                        limits::RELATION_HOPS
                    ));
                }
                end if names.peek().is_none() => return Ok((steps, end)),
                End::Field(..) => return Err(format!("`{name}` is a field, so nothing can follow it.")),
                End::Relation(step) => {
                    entity = step.hop.target;
                    steps.push(*step);
                }
            }
        }
    }

    /// A table's column: one value for each record.
    pub fn column(&self, entity: &'static Entity, dotted: &str) -> Result<Path, String> {
        match self.resolve(entity, dotted, 0)? {
            (steps, End::Field(field, mask)) if steps.iter().all(|step| !step.hop.many) => {
                Ok(Path { steps, field, mask })
            }
            _ => self.path(entity, dotted),
        }
    }

    /// A single comparable value for each record, to sort, group or calculate by.
    pub(super) fn path(&self, entity: &'static Entity, dotted: &str) -> Result<Path, String> {
        let (steps, end) = self.resolve(entity, dotted, 0)?;
        if let Some(step) = steps.iter().find(|step| step.hop.many) {
            let Hop { name, target, .. } = step.hop;
            return Err(format!(
                "`{name}` leads to many records. Start from {} instead, and follow it back.",
                target.name
            ));
        }
        match end {
            End::Field(field, mask) if field.kind.is_scalar() => Ok(Path { steps, field, mask }),
            End::Field(field, _) => Err(format!("`{}` holds a {}, which has no order.", field.name, field.kind.name())),
            End::Relation(step) => {
                Err(format!("`{}` is a relation; name one of its fields after a dot.", step.hop.name))
            }
        }
    }
}
