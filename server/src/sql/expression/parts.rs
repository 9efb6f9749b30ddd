//! What a term is made of: how large it is, and which fields and relations it uses.

use std::collections::BTreeSet;

use super::term::{Node, Sign, Term};
use crate::{
    schema::{Entity, Field, Kind, Result, limits},
    sql::query::{
        hops::EachHop,
        path::{Path, Step},
    },
};

pub fn check_size(size: usize) -> Result<(), String> {
    let message = "Is too intricate. Use fewer divisions and relations, or several calls.";
    if size > limits::EXPRESSION_PARTS { Err(message.into()) } else { Ok(()) }
}

impl Term {
    /// About how many parts its SQL has, where some terms are written more than once.
    pub fn size(&self) -> usize {
        let checked = Self::checked_size;
        1 + match &self.node {
            Node::Field(path) => path.steps.len(),
            Node::Constant(_) | Node::Now | Node::Column(_) | Node::Relevance(..) => 0,
            Node::Arithmetic(left, Sign::Div, right) => 2 * (left.size() + right.size()),
            Node::Arithmetic(left, _, right) | Node::Joined(left, right) => left.size() + right.size(),

            Node::Converted(inner) => inner.size(),
            Node::Holds(cond) => cond.size(),
            Node::If(cond, then, otherwise) => cond.size() + checked(then) + checked(otherwise),
            Node::Beyond(steps, _, inner) => 4 * steps.len() + checked(inner),
            Node::Whole(inner) => checked(inner),
        }
    }

    /// With the check for an overflow.
    pub fn checked_size(&self) -> usize {
        self.size() * if self.may_overflow() { 3 } else { 1 }
    }

    pub(super) fn may_overflow(&self) -> bool {
        self.kind.scale().is_some()
            && match &self.node {
                Node::Converted(inner) => {
                    inner.may_overflow() || inner.kind.scale().is_some_and(|own| Some(own) != self.kind.scale())
                }
                node => matches!(node, Node::Arithmetic(..)),
            }
    }

    /// Calls `each` with the fields that it looks at, given the entity that it is about.
    pub fn each_field(&self, entity: &'static Entity, each: &mut dyn FnMut(&'static Entity, &'static Field)) {
        let mut along = |steps: &[Step]| {
            for Step { hop, .. } in steps {
                for (here, there) in hop.pairs() {
                    each(hop.source, here);
                    each(hop.target, there);
                }
            }
            steps.last().map_or(entity, |step| step.hop.target)
        };
        match &self.node {
            Node::Field(path) => {
                let far = along(&path.steps);
                each(far, path.field);
            }
            Node::Beyond(steps, _, inner) => inner.each_field(along(steps), each),
            Node::Constant(_) | Node::Now | Node::Column(_) => {}
            Node::Relevance(query, _) => query.each_field(each),
            Node::Converted(inner) | Node::Whole(inner) => inner.each_field(entity, each),
            Node::Arithmetic(left, _, right) | Node::Joined(left, right) => {
                [left, right].into_iter().for_each(|side| side.each_field(entity, each));
            }
            Node::Holds(cond) => cond.each_field(&[entity], each),
            Node::If(cond, then, otherwise) => {
                cond.each_field(&[entity], each);
                [then, otherwise].into_iter().for_each(|side| side.each_field(entity, each));
            }
        }
    }

    pub fn each_hop(&self, each: EachHop<'_>) {
        match &self.node {
            Node::Field(path) => path.steps.iter().for_each(|step| each(step.hop, true)),
            Node::Beyond(steps, _, inner) => {
                steps.iter().for_each(|step| each(step.hop, true));
                inner.each_hop(each);
            }
            Node::Constant(_) | Node::Now | Node::Column(_) | Node::Relevance(..) => {}
            Node::Converted(inner) | Node::Whole(inner) => inner.each_hop(each),
            Node::Arithmetic(left, _, right) | Node::Joined(left, right) => {
                [left, right].into_iter().for_each(|side| side.each_hop(each))
            }
            Node::Holds(cond) => cond.each_hop(false, &mut |hop, _| each(hop, true)),
            Node::If(cond, then, otherwise) => {
                cond.each_hop(false, &mut |hop, _| each(hop, true));
                [then, otherwise].into_iter().for_each(|side| side.each_hop(each));
            }
        }
    }

    /// Adds the relations that a statement joins for it, each by the names that lead there.
    pub(super) fn add_routes(&self, routes: &mut BTreeSet<Vec<&'static str>>) {
        match &self.node {
            Node::Field(Path { steps, .. }) => {
                routes.extend((1..=steps.len()).map(|n| steps[..n].iter().map(|step| step.hop.name).collect()))
            }
            Node::Converted(inner) => inner.add_routes(routes),
            Node::Arithmetic(left, _, right) | Node::Joined(left, right) | Node::If(_, left, right) => {
                [left, right].into_iter().for_each(|side| side.add_routes(routes));
            }
            _ => {}
        }
    }

    /// The fields whose own values it may give.
    pub fn quoted_fields(&self, entity: &'static Entity) -> Vec<(&'static Entity, &'static Field)> {
        let mut fields = Vec::from_iter(self.path().map(|path| path.end(entity)));
        if fields.is_empty() && matches!(self.kind, Kind::Text) {
            self.each_field(entity, &mut |entity, field| fields.push((entity, field)));
        }
        fields
    }
}
