//! Resolves a caller's dotted names, such as `album.artist.name`, to what they may see.

use super::{cond::Cond, view::View};
use crate::{
    schema::{Action, Entity, Field, Hop, Result, cannot_cross, limits, spelling},
    sql::Term,
};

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

    /// As a caller writes it.
    pub fn name(&self) -> String {
        self.steps.iter().flat_map(|step| [step.hop.name, "."]).chain([self.field.name]).collect()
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
    Computed(Term),
    Relation(Box<Step>),
}

impl View<'_> {
    pub fn step(&self, hop: Hop) -> Option<Step> {
        let near = Cond::all(hop.pairs().map(|(here, _)| self.mask(hop.source, here)));
        let far = self.readable(hop.target).and(Cond::all(hop.pairs().map(|(_, there)| self.mask(hop.target, there))));
        (self.may(hop.target, Action::Read) && !near.is(false) && !far.is(false)).then_some(Step { hop, near, far })
    }

    /// The relations that the caller can follow.
    pub fn steps(&self, entity: &'static Entity) -> Vec<Step> {
        let named = entity.relations.iter().filter(|relation| relation.name.is_some());
        named.filter_map(|relation| self.step(self.registry.follow(entity, relation))).collect()
    }

    fn member(&self, entity: &'static Entity, name: &str, depth: usize) -> Result<End, String> {
        match entity.computed_field(name).map(|field| self.computed(entity, field, depth)) {
            Some(Ok(term)) => return Ok(End::Computed(term)),
            // For a caller, one that is made of what they may not see does not exist.
            Some(Err(why)) if depth > 0 => return Err(why),
            _ => {}
        }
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
                let computed = (depth == 0).then(|| self.computed_fields(entity));
                let fields = self
                    .readable_fields(entity)
                    .into_iter()
                    .chain(computed.into_iter().flatten())
                    .map(|field| field.name);
                let names: Vec<_> = fields.chain(self.steps(entity).iter().map(|step| step.hop.name)).collect();
                spelling::unknown(&format!("{} field", entity.name), name, &names)
            })
    }

    /// Whether a text spells a path to a field that the caller may read.
    pub fn is_name(&self, entity: &'static Entity, text: &str) -> bool {
        let first = text.split('.').next().unwrap_or_default();
        // Most texts are told from one without the cost of an error's sentence.
        (entity.field(first).or(entity.computed_field(first)).is_some() || entity.relation(first).is_some())
            && matches!(self.resolve(entity, text, 0), Ok((_, End::Field(..) | End::Computed(_))))
    }

    /// The relations before the last name, and what that name is. `taken` hops have been used on the way here.
    pub fn resolve(&self, entity: &'static Entity, dotted: &str, taken: usize) -> Result<(Vec<Step>, End), String> {
        self.resolve_within(entity, dotted, (taken, 0))
    }

    /// As [`View::resolve`], within `depth` computed fields.
    pub fn resolve_within(
        &self,
        mut entity: &'static Entity,
        dotted: &str,
        (taken, depth): (usize, usize),
    ) -> Result<(Vec<Step>, End), String> {
        let (mut steps, mut names) = (Vec::new(), dotted.split('.').peekable());
        loop {
            let name = names.next().unwrap_or_default();
            match self.member(entity, name, depth)? {
                End::Relation(_) if taken + steps.len() >= limits::RELATION_HOPS => {
                    return Err(format!(
                        "Follows more than {} relations; start from a nearer entity.",
                        limits::RELATION_HOPS
                    ));
                }
                end if names.peek().is_none() => return Ok((steps, end)),
                End::Field(..) | End::Computed(_) => {
                    return Err(format!("`{name}` is a field, so nothing can follow it."));
                }
                End::Relation(step) => {
                    entity = step.hop.target;
                    steps.push(*step);
                }
            }
        }
    }

    /// A table's column: one value for each record, which need not have an order.
    pub fn column(&self, entity: &'static Entity, text: &str) -> Result<Term, String> {
        match self.resolve(entity, text, 0) {
            Ok((steps, End::Field(field, mask))) if steps.iter().all(|step| !step.hop.many) => {
                Ok(Path { steps, field, mask }.into())
            }
            _ => self.term(entity, text, 0),
        }
    }
}
