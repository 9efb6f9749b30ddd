//! Parses an expression, such as `invoices.sum(total where total > 10)`, under a caller's rules.

use super::{
    measure::Measure,
    parts::check_size,
    term::{Sign, Term},
};
use crate::{
    schema::{Entity, Field, Kind, Op, Result, Scaled, Value, limits, spelling},
    sql::query::{
        cond::Cond,
        path::{End, Path},
        view::View,
    },
};

/// Longer signs first.
const COMPARISONS: [(&str, Op); 8] = [
    ("==", Op::Eq),
    ("!=", Op::Ne),
    ("<>", Op::Ne),
    ("<=", Op::Lte),
    (">=", Op::Gte),
    ("=", Op::Eq),
    ("<", Op::Lt),
    (">", Op::Gt),
];
/// Computed fields within computed fields.
const DEPTH: usize = 6;

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '.'
}

/// Whether a name that a caller gave is more than a dotted one.
pub fn is_expression(text: &str) -> bool {
    !text.chars().all(is_in_name)
}

impl View<'_> {
    /// One comparable value for each record: a field, a path through relations to one, or an expression of those.
    /// `hops` have been used on the way here.
    pub fn term(&self, entity: &'static Entity, text: &str, hops: usize) -> Result<Term, String> {
        let mut parser = Parser { hops, ..Parser::new(*self, entity, text)? };
        if is_expression(text) { parser.whole() } else { parser.named(text) }
    }

    /// One value for each group. The functions that it needs are added to `measures`.
    pub(super) fn measure(
        &self,
        entity: &'static Entity,
        text: &str,
        measures: &mut Vec<Measure>,
    ) -> Result<Term, String> {
        Parser { measures: Some(measures), ..Parser::new(*self, entity, text)? }.whole()
    }

    /// It fails where the caller may never see something that the field is made of.
    pub fn computed(&self, entity: &'static Entity, field: &Field, depth: usize) -> Result<Term, String> {
        if depth > DEPTH {
            return Err("Computed fields lead in a circle, or through too many others.".into());
        }
        let rest = field.computed.as_deref().unwrap_or_default();
        // Its declaration is not the caller's text, so only the limit on its size holds.
        let signs = usize::MAX;
        Parser { view: *self, entity, rest, hops: 0, depth: depth + 1, signs, measures: None, is_in_share: false }
            .whole()?
            .into_kind(&field.kind)
    }

    /// What is wrong with the application's computed fields, beyond what the compiler can tell.
    pub fn computed_mistakes(&self) -> Vec<String> {
        let fields =
            self.registry.entities.iter().flat_map(|entity| entity.computed.iter().map(move |field| (entity, field)));
        let mistakes = fields.filter_map(|(entity, field)| {
            let clash = entity.relation(field.name).map(|_| "A relation has this name too.".to_owned());
            let why = clash.or_else(|| self.computed(entity, field, 0).err())?;
            Some(format!("computed field `{}.{}`: {why}", entity.name, field.name))
        });
        mistakes.collect()
    }

    pub fn computed_fields(&self, entity: &'static Entity) -> impl Iterator<Item = &'static Field> {
        entity.computed.iter().filter(move |field| self.computed(entity, field, 0).is_ok())
    }
}

pub(super) struct Parser<'a> {
    pub view: View<'a>,
    pub entity: &'static Entity,
    pub rest: &'a str,
    pub hops: usize,
    pub depth: usize,
    /// The operators and pairs of parentheses that may still come. They bound how deep the parser recurses.
    signs: usize,
    /// Set where it is about a group, and not about one record.
    pub measures: Option<&'a mut Vec<Measure>>,
    pub is_in_share: bool,
}

impl<'a> Parser<'a> {
    fn new(view: View<'a>, entity: &'static Entity, rest: &'a str) -> Result<Self, String> {
        if rest.len() > limits::EXPRESSION_CHARS {
            return Err(format!("Must have at most {} characters.", limits::EXPRESSION_CHARS));
        }
        Ok(Self {
            view,
            entity,
            rest,
            hops: 0,
            depth: 0,
            signs: limits::EXPRESSION_SIGNS,
            measures: None,
            is_in_share: false,
        })
    }

    fn whole(&mut self) -> Result<Term, String> {
        let term = self.either()?;
        if !self.rest.trim().is_empty() {
            return Err(self.unexpected());
        }
        check_size(term.size()).map(|()| term)
    }

    pub fn eat(&mut self, sign: &str) -> bool {
        let rest = self.rest.trim_start();
        let after =
            rest.get(..sign.len()).filter(|start| start.eq_ignore_ascii_case(sign)).map(|_| &rest[sign.len()..]);
        let is_word = sign.starts_with(is_in_name);
        after.filter(|after| !(is_word && after.starts_with(is_in_name))).map(|after| self.rest = after).is_some()
    }

    /// As [`Parser::eat`], for what makes the tree deeper.
    fn sign(&mut self, sign: &str) -> Result<bool, String> {
        let is_there = self.eat(sign);
        let most = limits::EXPRESSION_SIGNS;
        self.signs = (self.signs.checked_sub(is_there.into()))
            .ok_or_else(|| format!("Must have at most {most} operators and pairs of parentheses."))?;
        Ok(is_there)
    }

    pub fn expect(&mut self, sign: &str) -> Result<(), String> {
        if self.eat(sign) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> String {
        let rest = self.rest.trim();
        let place = if rest.is_empty() { "the end".into() } else { format!("`{}`", spelling::excerpt(rest)) };
        let example = match self.measures {
            _ if ["asc", "desc"].contains(&rest.to_lowercase().as_str()) => {
                "price to sort upwards, or -price for downwards"
            }
            _ if rest.to_lowercase().starts_with("in") => "genre_id = 1 or genre_id = 2",
            Some(_) => "sum(price * quantity where country = 'Norway') / count()",
            None => "price * quantity, or invoices.count(where country = 'Norway')",
        };
        format!("Cannot be read at {place}. Write it like {example}.")
    }

    pub fn either(&mut self) -> Result<Term, String> {
        let mut left = self.both()?;
        while self.sign("or")? {
            left = Cond::any([left.into_cond()?, self.both()?.into_cond()?]).into();
        }
        Ok(left)
    }

    fn both(&mut self) -> Result<Term, String> {
        let mut left = self.comparison()?;
        while self.sign("and")? {
            left = left.into_cond()?.and(self.comparison()?.into_cond()?).into();
        }
        Ok(left)
    }

    fn comparison(&mut self) -> Result<Term, String> {
        if self.sign("not")? {
            return Ok(self.comparison()?.into_cond()?.negate().into());
        }
        let left = self.sum()?;
        let op = match self.eat("is") {
            true => Some(if self.eat("not") { Op::Ne } else { Op::Eq }),
            false => COMPARISONS.into_iter().find(|(sign, _)| self.eat(sign)).map(|(_, op)| op),
        };
        let Some(op) = op else { return Ok(left) };
        Term::compare(left, op, self.sum()?).map(Term::from)
    }

    fn sum(&mut self) -> Result<Term, String> {
        self.chain([("+", Sign::Add), ("-", Sign::Sub)], Self::product)
    }

    fn product(&mut self) -> Result<Term, String> {
        self.chain([("*", Sign::Mul), ("/", Sign::Div)], Self::factor)
    }

    fn chain(
        &mut self,
        [first, second]: [(&str, Sign); 2],
        next: fn(&mut Self) -> Result<Term, String>,
    ) -> Result<Term, String> {
        let mut left = next(self)?;
        loop {
            let sign = match () {
                () if self.sign(first.0)? => first.1,
                () if self.sign(second.0)? => second.1,
                () => return Ok(left),
            };
            left = Term::arithmetic(left, sign, next(self)?)?;
            check_size(left.size())?;
        }
    }

    pub fn factor(&mut self) -> Result<Term, String> {
        if self.sign("-")? {
            let number = self.factor()?;
            return match number.value() {
                Some(Value::Int(units)) => Ok(Term::constant(number.kind.clone(), Value::Int(-units))),
                _ => Term::arithmetic(Term::whole_number(0), Sign::Sub, number),
            };
        } else if self.sign("(")? {
            let inner = self.either()?;
            return self.expect(")").map(|()| inner);
        }
        let rest = self.rest.trim_start();
        if let Some(quote) = rest.chars().next().filter(|c| ['\'', '"'].contains(c)) {
            return self.text(quote, &rest[1..]);
        }
        let (word, rest) = rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()));
        if word.is_empty() {
            return Err(self.unexpected());
        }
        self.rest = rest;
        if let Some(number) = Scaled::parse(word) {
            return Term::number(number);
        }
        match word.to_lowercase().as_str() {
            _ if self.sign("(")? => {
                let called = self.call(word)?;
                self.expect(")").map(|()| called)
            }
            "null" => Ok(Term::constant(Kind::Text, Value::Null)),
            flag @ ("true" | "false") => Ok(Term::constant(Kind::Bool, Value::Bool(flag == "true"))),
            _ if self.measures.is_some() => {
                self.named(word)?;
                Err(format!("`{word}` has a value for each record. Use a call such as count() or sum({word})."))
            }
            _ => self.named(word),
        }
    }

    /// A quote that is part of the text is doubled.
    fn text(&mut self, quote: char, mut rest: &'a str) -> Result<Term, String> {
        let mut text = String::new();
        loop {
            let (part, after) = rest.split_once(quote).ok_or_else(|| format!("A text lacks its closing {quote}."))?;
            text += part;
            let Some(more) = after.strip_prefix(quote) else {
                self.rest = after;
                return Ok(Term::constant(Kind::Text, Kind::Text.parse(&text.into())?));
            };
            text.push(quote);
            rest = more;
        }
    }

    fn named(&self, dotted: &str) -> Result<Term, String> {
        let (steps, end) = self.view.resolve_within(self.entity, dotted, (self.hops, self.depth))?;
        let last = if let End::Relation(step) = &end { Some(&**step) } else { None };
        if let Some(at) = steps.iter().chain(last).position(|step| step.hop.many) {
            let names: Vec<_> = dotted.split('.').collect();
            let (relation, field) = (names[..=at].join("."), names[at + 1..].join("."));
            let measure =
                if field.is_empty() || last.is_some() { String::new() } else { format!(" or {relation}.max({field})") };
            let target = steps.get(at).or(last).map_or("", |step| step.hop.target.name);
            return Err(format!(
                "`{}` leads to many records. Measure them, as in {relation}.count(){measure}. Or start from {target}, and follow it back.",
                names[at]
            ));
        }
        match end {
            End::Field(field, _) if field.is_digest() => Err(Field::DIGEST.into()),
            End::Field(field, mask) if field.kind.is_scalar() => Ok(Path { steps, field, mask }.into()),
            End::Field(field, _) => Err(format!("`{}` holds a {}, which has no order.", field.name, field.kind.name())),
            End::Computed(term) => Ok(term.through(steps)),
            End::Relation(step) => {
                Err(format!("`{}` is a relation; name one of its fields after a dot.", step.hop.name))
            }
        }
    }
}
