//! Which index would serve a query, as a declaration to paste.

use super::{cond::Cond, order::Order};
use crate::{
    schema::{Entity, Field, Kind, Op},
    sql::quoted,
};

/// The fields that a condition wants to be equal to a value, those that it wants in a range, and its conditions on
/// related records.
#[derive(Default)]
struct Demands<'a> {
    equal: Vec<&'static Field>,
    ranged: Vec<&'static Field>,
    related: Vec<(&'static Entity, &'a Cond)>,
}

impl<'a> Demands<'a> {
    fn add(&mut self, cond: &'a Cond) {
        match cond {
            Cond::All(parts) => parts.iter().for_each(|part| self.add(part)),
            Cond::Compare(field, Op::Eq, _) | Cond::In(field, _) => self.equal.push(field),
            Cond::Compare(field, Op::Lt | Op::Lte | Op::Gt | Op::Gte, _) => self.ranged.push(field),
            Cond::Related(hop, inner) => self.related.push((hop.target, inner)),
            _ => {}
        }
    }
}

/// Whether an index starts with the `equal` fields, in any order, and goes on with the `following` ones.
fn is_served(entity: &Entity, equal: &[usize], following: &[usize]) -> bool {
    let references = entity.fields.iter().filter(|field| field.reference.is_some() && entity.mapping.is_owned);
    let declared = entity.indexes.iter().chain(&entity.uniques).chain([&entity.key]).cloned();
    let is_one_record = |set: &Vec<usize>| !set.is_empty() && set.iter().all(|at| equal.contains(at));
    entity.uniques.iter().chain([&entity.key]).any(is_one_record)
        || declared.chain(references.map(|field| vec![field.index])).any(|set| {
            set.split_at_checked(equal.len())
                .is_some_and(|(start, rest)| start.iter().all(|at| equal.contains(at)) && rest.starts_with(following))
        })
}

/// `None` where there is such an index already, or none would help.
pub fn index_advice(entity: &'static Entity, cond: &Cond, order: Option<&Order>) -> Option<String> {
    let mut demands = Demands::default();
    demands.add(cond);
    let mut taken = Vec::from_iter(entity.tenant);
    let mut fresh = |fields: Vec<&'static Field>| {
        let is_fit =
            |field: &&Field| !field.is_secret() && !matches!(field.kind, Kind::Json(_) | Kind::List(_) | Kind::File);
        let places = fields.into_iter().filter(is_fit).map(|field| field.index);
        let start = taken.len();
        places.for_each(|at| taken.extend((!taken.contains(&at)).then_some(at)));
        taken[start..].to_vec()
    };
    let equal = fresh(demands.equal);
    let sorted = order.map(Order::indexable_fields).filter(|sorted| !sorted.is_empty());
    let following = fresh(sorted.unwrap_or_else(|| demands.ranged.into_iter().take(1).collect()));
    if is_served(entity, &equal, &following) {
        return demands.related.into_iter().find_map(|(related, inner)| index_advice(related, inner, None));
    }
    let fields = equal.iter().chain(&following).map(|at| &entity.fields[*at]);
    Some(match entity.mapping.existing {
        None => {
            let names: Vec<_> = fields.map(|field| field.name).collect();
            format!("#[entity(index({}))] on {}", names.join(", "), entity.name)
        }
        Some(_) => {
            let (table, columns): (_, Vec<_>) = (entity.mapping.table, fields.map(|field| field.column.name).collect());
            let name = quoted(&format!("{table}_{}", columns.join("_")));
            let columns: Vec<_> = columns.into_iter().map(quoted).collect();
            format!("CREATE INDEX {name} ON {} ({})", quoted(table), columns.join(", "))
        }
    })
}
