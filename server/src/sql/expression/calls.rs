//! Parses the calls in an expression: measures of groups and of relations, and the other functions.

use super::{
    bucket::Bucket,
    measure::{Function, Measure},
    parser::Parser,
    term::{Node, Sign, Term},
};
use crate::{
    schema::{Kind, Result, Scaled, spelling},
    sql::query::{
        cond::Cond,
        path::{End, Step, through},
    },
};

const MEASURES: [&str; 9] = ["count", "count_distinct", "sum", "avg", "min", "max", "median", "percentile", "share"];
const RELATION_MEASURES: [&str; 7] = ["count", "count_distinct", "sum", "avg", "min", "max", "exists"];
const FUNCTIONS: [&str; 3] = ["if", "now", "today"];

impl Parser<'_> {
    /// What follows the opening parenthesis.
    pub(super) fn call(&mut self, word: &str) -> Result<Term, String> {
        let (relation, name) = word.rsplit_once('.').unwrap_or(("", word));
        let (name, now) = (name.to_lowercase(), Term { node: Node::Now, kind: Kind::Timestamp });
        match (name.as_str(), Function::named(&name), self.measures.is_some()) {
            (_, _, true) if !relation.is_empty() => {
                Err(format!("`{word}(…)` has a value for each record. Use a call such as sum({word}(…))."))
            }
            (_, function, _) if !relation.is_empty() => self.over(relation, &name, function),
            ("now", ..) => Ok(now),
            ("today", ..) => Ok(now.converted(Kind::Date)),
            ("if", ..) => {
                let cond = self.either()?.into_cond()?;
                self.expect(",")?;
                let then = self.either()?;
                if self.eat(",") { Term::choice(cond, then, self.either()?) } else { Ok(then.only_where(cond)) }
            }
            ("share", _, true) => {
                // Neither database takes a window within a window.
                let is_nested = std::mem::replace(&mut self.is_in_share, true);
                let part = self.either()?;
                self.is_in_share = is_nested;
                if !part.kind.is_number() || is_nested {
                    return Err("`share` takes a sum or a count, as in share(sum(total)).".into());
                }
                let whole = Term { kind: part.kind.clone(), node: Node::Whole(part.clone().into()) };
                Term::arithmetic(part.converted(Kind::F64), Sign::Div, whole.converted(Kind::F64))
            }
            (_, Some(function), true) => {
                let measures = self.measures.take();
                let argument = self.argument(&name, function);
                self.measures = measures;
                let (function, term) = argument?;
                let Some(measures) = &mut self.measures else { return Ok(term) };
                function.of(term, &mut |function, term, kind| {
                    measures.push(Measure { function, term, kind: kind.clone() });
                    Term::column(format!("a{}", measures.len() - 1), kind)
                })
            }
            (_, Some(_), false) => {
                let many = self.view.steps(self.entity).into_iter().find(|step| step.hop.many);
                let relation = many.map_or("invoices", |step| step.hop.name);
                Err(format!(
                    "Here `{name}` needs a relation to many before it, as in {relation}.count() or {relation}.sum(x)."
                ))
            }
            _ if Bucket::named(&name).is_ok() => Err(format!(
                "Group by a bucket, as in created_at:{name}, or compare with dates, as in created_at >= '2024-01-01'."
            )),
            (_, None, true) => Err(spelling::unknown("function", &name, &MEASURES)),
            (_, None, false) => Err(spelling::unknown("function", &name, &FUNCTIONS)),
        }
    }

    fn over(&mut self, relation: &str, name: &str, function: Option<Function>) -> Result<Term, String> {
        let steps: Vec<Step> = match self.view.resolve_within(self.entity, relation, (self.hops, self.depth))? {
            (steps, End::Relation(last)) => steps.into_iter().chain([*last]).collect(),
            _ => return Err(format!("`{relation}` is a field, and only a relation can be measured.")),
        };
        let near = (self.entity, self.hops);
        (self.entity, self.hops) = (steps.last().map_or(near.0, |step| step.hop.target), near.1 + steps.len());
        let term = match function {
            Some(function) => self.argument(name, function).and_then(|(function, term)| function.over(&steps, term)),
            None if name == "exists" && self.rest.trim_start().starts_with(')') => {
                Ok(through(&steps, Cond::TRUE).into())
            }
            None if name == "exists" => {
                self.eat("where");
                self.either().and_then(Term::into_cond).map(|cond| through(&steps, cond).into())
            }
            None => Err(spelling::unknown("function", name, &RELATION_MEASURES)),
        };
        (self.entity, self.hops) = near;
        term
    }

    /// What is measured of each record, which is null where the measure's condition does not hold.
    fn argument(&mut self, name: &str, mut function: Function) -> Result<(Function, Term), String> {
        if function == Function::Count && self.eat("distinct") {
            function = Function::CountDistinct;
        }
        let rest = self.rest;

        let counts_all = function == Function::Count && (self.eat(")") || self.eat("where") || self.eat("*"));
        self.rest = rest;
        let term = match counts_all {
            true => (self.eat("*"), Term::whole_number(1)).1,
            false => self.either()?,
        };
        if function == Function::Count && matches!(term.node, Node::Holds(_)) {
            return Err("To count the records that meet a condition, write count(where total > 10).".into());
        }
        let mut cond = self.condition()?;
        if name == "percentile" {
            let fraction = if self.eat(",") { Some(self.factor()?) } else { None };
            let fraction = fraction
                .and_then(|term| Some(Scaled { units: term.value()?.as_int()?.into(), scale: term.kind.scale()? }));
            let is_fraction =
                |each: &Scaled| each.scale <= 4 && (0..=10_i128.pow(each.scale.into())).contains(&each.units);
            let wrong =
                "`percentile` takes a fraction from 0 to 1, of up to four places, as in percentile(total, 0.9).";
            function = Function::Percentile(fraction.filter(is_fraction).ok_or(wrong)?);
            cond = cond.and(self.condition()?);
        }
        Ok((function, term.only_where(cond)))
    }

    fn condition(&mut self) -> Result<Cond, String> {
        if self.eat("where") { self.either()?.into_cond() } else { Ok(Cond::TRUE) }
    }
}
