//! The relations that a query follows, and whether rules may keep records from it there.

use crate::{
    schema::{Action, Hop, Test},
    sql::{Cond, Term, View},
};

/// Takes a hop, and whether a record at its far end that goes unseen could make a condition pass, or change a figure.
pub type EachHop<'a> = &'a mut dyn FnMut(Hop, bool);

impl Cond {
    pub fn each_hop(&self, negated: bool, each: EachHop<'_>) {
        match self {
            Cond::All(parts) | Cond::Any(parts) => parts.iter().for_each(|part| part.each_hop(negated, each)),
            Cond::Not(inner) => inner.each_hop(!negated, each),
            Cond::Related(hop, inner) | Cond::Chain(hop, inner) => {
                each(*hop, negated);
                inner.each_hop(negated, each);
            }
            Cond::Terms(left, _, right) => [left, right].into_iter().for_each(|side| side.each_hop(each)),
            Cond::TermIn(term, _) | Cond::TermText(term, ..) => term.each_hop(each),
            _ => {}
        }
    }
}

impl View<'_> {
    /// Whether the rules could hide some of the records that a hop leads to from a record that the caller sees.
    fn may_hide(&self, hop: Hop) -> bool {
        let target = hop.target;
        let leads_back = |name| self.registry.hop(target, name).is_some_and(|back| back.here.index == hop.there.index);
        let shows_all = match (self.readable(target), &target.rules.read.test) {
            (_, Test::Via(name, None | Some(Action::Read))) if leads_back(name) => true,
            (Cond::In(field, _), _) => hop.source.tenant.is_some() && target.tenant == Some(field.index),
            (readable, _) => readable.is(true),
        };
        !shows_all || !self.mask(target, hop.there).is(true)
    }

    /// Says so where a query counts related records, or looks for their absence, and cannot see them all. It goes by
    /// the rules alone, so it does not tell whether any record is hidden.
    pub fn note_on_hidden<'t>(&self, filters: &[&Cond], terms: impl IntoIterator<Item = &'t Term>) -> Option<String> {
        let mut names = Vec::new();
        let each = &mut |hop: Hop, matters| {
            if matters && hop.many && !names.contains(&hop.target.name) && self.may_hide(hop) {
                names.push(hop.target.name);
            }
        };
        filters.iter().for_each(|filter| filter.each_hop(false, each));
        terms.into_iter().for_each(|term| term.each_hop(each));
        (!names.is_empty()).then(|| format!("This covers only the {} records that you may see.", names.join(" and ")))
    }
}
