//! Parses a request to group records and measure each group.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::{
    bucket::Bucket,
    measure::Measure,
    parts::check_size,
    term::{Node, QUOTIENT_PLACES, Sign, Term},
};
use crate::{
    schema::{Entity, Error, Field, FieldErrors, Kind, Result, Zone, limits, spelling},
    sql::query::{cond::Cond, order::Order, view::View},
};

/// SQLite joins at most 64 tables.
const JOINS: usize = 48;

pub struct GroupRequest<'a> {
    pub group_by: &'a [String],
    /// Names with their expressions.
    pub measures: &'a [(String, String)],
    pub having: Option<&'a Json>,
    pub sort: &'a [String],
    pub time_zone: Option<&'a str>,
}

pub(super) struct Grouping {
    pub term: Term,
    pub bucket: Option<Bucket>,
}

/// A key or a measure, as the answer has it.
pub(super) struct Output {
    pub name: String,
    pub term: Term,
    /// For an average of decimals, whose `term` is a float: the sum and the count. Their quotient may have more digits
    /// than the databases keep.
    pub average: Option<[Term; 2]>,
}

pub struct Aggregate {
    pub(super) entity: &'static Entity,
    pub(super) cond: Cond,
    pub(super) groupings: Vec<Grouping>,
    pub(super) zone: Option<Zone>,
    pub(super) measures: Vec<Measure>,
    pub(super) outputs: Vec<Output>,
    pub(super) having: Cond,
    /// Positions among the outputs, each with whether it sorts downwards.
    pub(super) sort: Vec<(usize, bool)>,
}

impl Output {
    fn measure(name: &str, term: Term) -> Result<Self, String> {
        if let Node::Arithmetic(sum, Sign::Div, count) = &term.node
            && let (Node::Converted(sum), Node::Column(_), Kind::I64) = (&sum.node, &count.node, &count.kind)
            && matches!(sum.kind, Kind::Decimal(_))
        {
            let average = [(**sum).clone(), (**count).clone()];
            let units = Term { kind: Kind::I64, ..average[0].clone() };
            let power = Term::whole_number(10_i64.pow(sum.kind.scale().unwrap_or_default().into()));
            // What is filtered and sorted is the rounded value that shows, wherever the database can work that out.
            let most = i64::MAX / 2 / 10_i64.pow(QUOTIENT_PLACES.into());
            let fits = units.is_within(-most, most)?;
            let near = Term::arithmetic(Term::arithmetic(units, Sign::Div, average[1].clone())?, Sign::Div, power)?;
            let term = Term::choice(fits, term, near)?;
            return Ok(Self { name: name.into(), term, average: Some(average) });
        }
        Ok(Self { name: name.into(), term, average: None })
    }
}

impl View<'_> {
    pub fn aggregate(&self, entity: &'static Entity, cond: Cond, request: &GroupRequest<'_>) -> Result<Aggregate> {
        let GroupRequest { group_by, sort, .. } = *request;
        if [group_by.len(), request.measures.len(), sort.len()].into_iter().any(|terms| terms > limits::TERMS) {
            return Err(Error::invalid(format!(
                "group_by, measures and sort each take at most {} terms.",
                limits::TERMS
            )));
        }
        let (mut faults, mut groupings, mut measures, mut outputs) =
            (FieldErrors::default(), Vec::new(), Vec::new(), Vec::new());
        let zone = request.time_zone.and_then(|name| faults.keep("time_zone", Zone::parse(name)));
        for name in group_by {
            let Some(grouping) = faults.keep("group_by", self.grouping(entity, name)) else { continue };
            let kind = grouping.bucket.map_or(grouping.term.kind.clone(), Bucket::kind);
            outputs.push(Output {
                name: name.clone(),
                term: Term::column(format!("g{}", groupings.len()), kind),
                average: None,
            });
            groupings.push(grouping);
        }
        for (name, text) in request.measures {
            let known = measures.len();
            let output = match group_by.contains(name) || name.len() > 64 {
                true => Err("Needs a name of at most 64 characters that no group_by key has.".to_owned()),
                false => self.measure(entity, text, &mut measures).and_then(|term| Output::measure(name, term)),
            };
            let output = output.and_then(|output| match &measures[known..] {
                [] => Err("Must have a call such as count() or sum(unit_price * quantity).".into()),
                own => check_size(own.iter().map(|measure| measure.term.size()).sum()).map(|()| output),
            });
            outputs.extend(faults.keep(&format!("measures.{}", spelling::excerpt(name)), output));
        }
        let names: Vec<&str> =
            group_by.iter().chain(request.measures.iter().map(|(name, _)| name)).map(String::as_str).collect();
        let sort = sort.iter().filter_map(|term| {
            let (name, descending) = Order::direction(term);
            let at = names.iter().position(|known| *known == name).map(|at| (at, descending));
            faults.keep("sort", at.ok_or_else(|| spelling::unknown("key or measure", name, &names)))
        });
        let sort = sort.collect();
        let mut routes = BTreeSet::new();
        let terms = groupings.iter().map(|each| &each.term).chain(measures.iter().map(|each| &each.term));
        terms.for_each(|term| term.add_routes(&mut routes));
        if routes.len() > JOINS {
            faults.add("measures", format!("Must follow at most {JOINS} relations in all."));
        }
        faults.finish()?;
        let columns = outputs.iter().enumerate();
        let columns: Vec<_> = columns
            .map(|(at, output)| (output.name.as_str(), Term::column(format!("v{at}"), output.term.kind.clone())))
            .collect();
        let having = self.having(entity, &columns, request.having)?;
        Ok(Aggregate {
            entity,
            cond: self.readable(entity).and(cond),
            groupings,
            zone,
            measures,
            outputs,
            having,
            sort,
        })
    }

    fn grouping(&self, entity: &'static Entity, name: &str) -> Result<Grouping, String> {
        let split = name.rsplit_once(':').filter(|(_, bucket)| bucket.chars().all(char::is_alphanumeric));
        let (text, bucket) = split.map_or((name, None), |(text, bucket)| (text, Some(bucket)));
        let term = self.term(entity, text, 0)?;
        if bucket.is_some() && !matches!(term.kind, Kind::Date) && !term.kind.is_timestamp() {
            return Err(format!("`{text}` is no date or time, so it takes no bucket."));
        }
        match bucket.map(Bucket::named).transpose()? {
            Some(Bucket::Hour) if matches!(term.kind, Kind::Date) => {
                Err(format!("`{text}` is a date, so it has no hour."))
            }
            bucket => Ok(Grouping { term, bucket }),
        }
    }
}

impl Aggregate {
    /// What it works out for each record.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.groupings.iter().map(|each| &each.term).chain(self.measures.iter().map(|each| &each.term))
    }

    /// The fields whose values its answer may have.
    pub fn quoted_fields(&self) -> impl Iterator<Item = (&'static Entity, &'static Field)> {
        let measured =
            self.measures.iter().filter(|measure| matches!(measure.kind, Kind::Text)).map(|measure| &measure.term);
        self.groupings
            .iter()
            .map(|grouping| &grouping.term)
            .chain(measured)
            .flat_map(|term| term.quoted_fields(self.entity))
    }
}
