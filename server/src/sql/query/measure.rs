//! Parses a measure, such as `sum(unit_price * quantity)`, and lowers its arithmetic.

use sea_orm::sea_query::{BinOper, Expr, ExprTrait};

use super::{
    path::Path,
    sql::{Joins, Sql},
    view::View,
};
use crate::schema::{Entity, Kind, Result, Scaled, spelling};

const FUNCTIONS: [&str; 6] = ["count", "count_distinct", "sum", "avg", "min", "max"];
const LENGTH: usize = 300;
/// Operators and pairs of parentheses. They bound how deep the parser and the SQL builder recurse.
const SIGNS: usize = 24;
const FIELDS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Count,
    CountDistinct,
    Sum,
    Avg,
    Min,
    Max,
}

pub struct Measure {
    pub function: Function,
    /// `None` in `count()`.
    pub term: Option<Term>,
}

pub struct Term {
    node: Node,
    /// Exact terms are whole numbers of their scale's units, so no digit is lost.
    pub kind: Kind,
}

enum Node {
    Field(Path),
    Number(i64),
    Arithmetic(Box<Term>, BinOper, Box<Term>),
}

impl View<'_> {
    pub(super) fn measure(&self, entity: &'static Entity, text: &str) -> Result<Measure, String> {
        if text.len() > LENGTH {
            return Err(format!("Must have at most {LENGTH} characters."));
        }
        let call = text.trim().strip_suffix(')').and_then(|call| call.split_once('('));
        let (name, inside) = call.ok_or("Must be a call such as count() or sum(unit_price * quantity).")?;
        let function = match name.trim().to_lowercase().as_str() {
            "count" => Function::Count,
            "count_distinct" => Function::CountDistinct,
            "sum" => Function::Sum,
            "avg" => Function::Avg,
            "min" => Function::Min,
            "max" => Function::Max,
            other => return Err(spelling::unknown("function", other, &FUNCTIONS)),
        };
        if function == Function::Count && matches!(inside.trim(), "" | "*") {
            return Ok(Measure { function, term: None });
        }
        if inside.matches(['+', '-', '*', '(']).count() > SIGNS {
            return Err(format!("Must have at most {SIGNS} operators and pairs of parentheses."));
        }
        let mut parser = Parser { view: *self, entity, rest: inside, fields: 0 };
        let term = parser.sum()?;
        let has_order = term.kind.is_number() || matches!(term.kind, Kind::Text | Kind::Date | Kind::Timestamp);
        match function {
            _ if !parser.rest.trim().is_empty() => Err(parser.unexpected()),
            Function::Sum | Function::Avg if !term.kind.is_number() => Err(format!("`{name}` needs numbers.")),
            Function::Min | Function::Max if !has_order => {
                Err(format!("`{name}` needs numbers, text, dates or times."))
            }
            _ => Ok(Measure { function, term: Some(term) }),
        }
    }
}

struct Parser<'a> {
    view: View<'a>,
    entity: &'static Entity,
    rest: &'a str,
    fields: usize,
}

impl Parser<'_> {
    fn eat(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn unexpected(&self) -> String {
        let place = if self.rest.trim().is_empty() {
            "the end".into()
        } else {
            format!("`{}`", spelling::excerpt(self.rest.trim()))
        };
        format!("Cannot be read at {place}. Use fields and numbers, joined by + - * and parentheses.")
    }

    fn sum(&mut self) -> Result<Term, String> {
        let mut left = self.product()?;
        loop {
            let op = match () {
                () if self.eat('+') => BinOper::Add,
                () if self.eat('-') => BinOper::Sub,
                () => return Ok(left),
            };
            left = Term::arithmetic(left, op, self.product()?)?;
        }
    }

    fn product(&mut self) -> Result<Term, String> {
        let mut left = self.factor()?;
        while self.eat('*') {
            left = Term::arithmetic(left, BinOper::Mul, self.factor()?)?;
        }
        Ok(left)
    }

    fn factor(&mut self) -> Result<Term, String> {
        if self.eat('-') {
            return Term::arithmetic(Term { node: Node::Number(0), kind: Kind::I64 }, BinOper::Sub, self.factor()?);
        }
        if self.eat('(') {
            let inner = self.sum()?;
            return if self.eat(')') { Ok(inner) } else { Err(self.unexpected()) };
        }
        let rest = self.rest.trim_start();
        let (word, rest) =
            rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).unwrap_or(rest.len()));
        if word.is_empty() {
            return Err(self.unexpected());
        }
        self.rest = rest;
        if let Some(number) = Scaled::parse(word) {
            let units = number.exactly(Ord::min(number.scale, 18))?;
            return Ok(Term {
                node: Node::Number(units),
                kind: if number.scale == 0 { Kind::I64 } else { Kind::Decimal(number.scale) },
            });
        }
        self.fields += 1;
        if self.fields > FIELDS {
            return Err(format!("Must name at most {FIELDS} fields."));
        }
        let path = self.view.path(self.entity, word)?;
        let kind = if matches!(path.field.kind, Kind::I32) { Kind::I64 } else { path.field.kind.clone() };
        Ok(Term { node: Node::Field(path), kind })
    }
}

impl Term {
    fn arithmetic(left: Term, op: BinOper, right: Term) -> Result<Term, String> {
        let kind = match (left.kind.scale(), right.kind.scale()) {
            _ if !left.kind.is_number() || !right.kind.is_number() => return Err("Only numbers take + - and *.".into()),
            _ if left.kind.is_integer() && right.kind.is_integer() => Kind::I64,
            (Some(a), Some(b)) if op == BinOper::Mul && a + b > 18 => {
                return Err("Has more than 18 decimal places.".into());
            }
            (Some(a), Some(b)) => Kind::Decimal(if op == BinOper::Mul { a + b } else { Ord::max(a, b) }),
            _ => Kind::F64,
        };
        Ok(Term { node: Node::Arithmetic(Box::new(left), op, Box::new(right)), kind })
    }

    pub fn paths(&self) -> Vec<&Path> {
        match &self.node {
            Node::Field(path) => vec![path],
            Node::Number(_) => Vec::new(),
            Node::Arithmetic(left, _, right) => [left.paths(), right.paths()].concat(),
        }
    }

    pub fn lower(&self, sql: &Sql, from: &mut Joins) -> Expr {
        let value = self.value(sql, from);
        if matches!(self.node, Node::Arithmetic(..)) && self.kind.scale().is_some() {
            sql.dialect.exact(value)
        } else {
            value
        }
    }

    fn value(&self, sql: &Sql, from: &mut Joins) -> Expr {
        match &self.node {
            Node::Field(path) if matches!(path.field.kind, Kind::I32) => sql.value(from, path).cast_as("bigint"),
            Node::Field(path) => sql.value(from, path),
            Node::Number(units) => Expr::val(*units),
            Node::Arithmetic(left, op, right) => {
                let [left, right] = [left, right].map(|side| {
                    let value = Expr::Tuple(vec![side.value(sql, from)]);
                    match (side.kind.scale(), self.kind.scale()) {
                        (Some(own), None) => value.cast_as("double precision").div(10_f64.powi(own.into())),
                        (Some(own), Some(wanted)) if *op != BinOper::Mul && own < wanted => {
                            value.mul(10_i64.pow((wanted - own).into()))
                        }
                        _ => value,
                    }
                });
                left.binary(*op, right)
            }
        }
    }
}

impl Measure {
    /// The field whose own values it gives, if it does.
    pub fn quoted_path(&self) -> Option<&Path> {
        match (&self.function, &self.term.as_ref()?.node) {
            (Function::Min | Function::Max, Node::Field(path)) => Some(path),
            _ => None,
        }
    }
}
