//! The kind of field that a column's type stands for, and the kinds that it can be declared as.

use std::sync::LazyLock;

use regex::Regex;

use super::catalog::CatalogColumn;
use crate::schema::{ExistingColumn, Form, Kind, Value, moment};

static SIZES: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)").expect("it is valid"));
static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)^\(?(?:'((?:[^']|'')*)'|([-+]?[\d.]+|true|false))\)?(?:::[\w ."]+)?$"#).expect("it is valid")
});

impl CatalogColumn {
    /// The numbers in its type: a length, or digits and places.
    fn sizes(&self) -> Option<(u32, u32)> {
        if self.cast.is_none() {
            let found = SIZES.captures(&self.declared)?;
            return Some((
                found[1].parse().ok()?,
                found.get(2).map_or(Some(0), |places| places.as_str().parse().ok())?,
            ));
        }
        let packed = u32::try_from(self.modifier - 4).ok()?;
        Some(if self.base == "numeric" { (packed >> 16, packed & 0xffff) } else { (packed, 0) })
    }

    pub fn precision(&self) -> Option<(u16, u16)> {
        let (digits, places) = self.sizes().filter(|(digits, places)| places <= digits)?;
        digits.try_into().ok().zip(places.try_into().ok())
    }

    pub fn most_characters(&self) -> Option<usize> {
        let is_text = matches!(self.natural().1, Form::Text | Form::LooseText);
        self.sizes().filter(|(most, _)| is_text && *most > 0).map(|(most, _)| most as usize)
    }

    fn exact(&self) -> Kind {
        match self.precision() {
            _ if self.classes.finer => Kind::Numeric,
            Some((..=15, 0)) => Kind::I64,
            // More places would leave a sum too few digits.
            Some((..=18, places @ ..=9)) => Kind::Decimal(places as u8),
            _ => Kind::Numeric,
        }
    }

    /// What it is served as, unless a declaration says otherwise.
    pub fn natural(&self) -> (Kind, Form) {
        match (self.cast.is_some().then(|| self.on_postgres()), self.is_array) {
            (None, _) => self.on_sqlite(),
            (Some(plain), false) => plain,
            (Some((_, Form::Other | Form::Json | Form::Bytes)), true) => (Kind::Text, Form::Other),
            (Some((kind, form)), true) => (Kind::List(kind.into()), Form::Array(form.into())),
        }
    }

    fn on_postgres(&self) -> (Kind, Form) {
        match self.base.as_str() {
            _ if !self.values.is_empty() => {
                let values: Vec<_> = self.values.iter().map(|value| &*value.clone().leak()).collect();
                (Kind::Enum(values.leak()), Form::Enum)
            }
            "int2" => (Kind::I16, Form::Integer),
            "int4" => (Kind::I32, Form::Integer),
            "int8" => (Kind::I64, Form::Integer),
            "float4" | "float8" => (Kind::F64, Form::Float),
            "numeric" => (self.exact(), Form::Exact),
            "bool" => (Kind::Bool, Form::Bool),
            "text" | "varchar" => (Kind::Text, Form::Text),
            "bpchar" | "citext" | "name" => (Kind::Text, Form::LooseText),
            "uuid" => (Kind::Uuid, Form::Uuid),
            "date" => (Kind::Date, Form::Date),
            "timestamptz" => (Kind::Timestamp, Form::Moment { has_zone: true }),
            "timestamp" => (Kind::LocalTimestamp, Form::Moment { has_zone: false }),
            "time" | "interval" => (Kind::Text, Form::Span),
            "bytea" => (Kind::Text, Form::Bytes),
            "json" | "jsonb" => (Kind::Json(None), Form::Json),
            _ => (Kind::Text, Form::Other),
        }
    }

    /// Whether SQLite tells apart values in it that show alike, such as `1` and `'1'`.
    pub fn is_mixed(&self) -> bool {
        let (found, declared) = (self.classes, self.declared.to_uppercase());
        let (number, converts) = (found.integer || found.real, !["", "ANY", "BLOB"].contains(&declared.as_str()));
        (found.blob && (number || found.text)) || (number && found.text && !converts)
    }

    /// SQLite takes any name for a type, and goes by the words in it.
    fn on_sqlite(&self) -> (Kind, Form) {
        let declared = self.declared.to_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        let spelled = self.sample.as_ref().and_then(Value::as_text).map(|text| (text.len(), moment::read(text)));
        match (&self.sample, spelled) {
            _ if self.classes.blob && !self.is_mixed() => (Kind::Text, Form::Bytes),
            _ if has(&["BOOL"]) || declared == "BIT" => (Kind::Bool, Form::Bool),
            _ if has(&["INT"]) && !has(&["POINT", "INTERVAL"]) => (Kind::I64, Form::Integer),
            _ if has(&["CHAR", "CLOB", "TEXT"]) => (Kind::Text, Form::Text),
            _ if has(&["BLOB", "BINARY", "BYTEA", "IMAGE"]) && (self.classes.blob || self.sample.is_none()) => {
                (Kind::Text, Form::Bytes)
            }
            _ if has(&["REAL", "FLOA", "DOUB"]) => (Kind::F64, Form::Float),
            _ if has(&["DEC", "NUM", "MONEY"]) => (self.exact(), Form::Exact),
            _ if has(&["JSON"]) => (Kind::Json(None), Form::Json),
            (None, _) | (_, Some((..=10, _))) if declared == "DATE" => (Kind::Date, Form::Date),
            (Some(Value::Int(_)), _) | (_, Some((_, Some((_, true))))) if has(&["DATE", "TIMESTAMP"]) => {
                (Kind::Timestamp, Form::Moment { has_zone: true })
            }
            _ if self.is_mixed() => (Kind::Text, Form::Other),
            _ if self.classes.real && !self.classes.text => (Kind::F64, Form::Float),
            _ if has(&["DATE", "TIMESTAMP"]) => (Kind::LocalTimestamp, Form::Moment { has_zone: false }),
            (Some(Value::Int(_)), _) => (Kind::I64, Form::Integer),
            _ => (Kind::Text, Form::Text),
        }
    }

    /// How it holds a declared kind, if all its values fit that.
    fn form_for(&self, kind: &Kind) -> Option<Form> {
        let (natural, form) = self.natural();
        let is_loose = self.cast.is_none();
        Some(match (kind, &form) {
            _ if holds(kind, &natural) => form,
            (Kind::Secret | Kind::Enum(_), Form::Text | Form::LooseText) => form,
            (Kind::Numeric, Form::Exact | Form::Integer) => Form::Exact,
            (Kind::Text | Kind::Secret, _) => Form::Other,
            _ if !is_loose => return None,
            (Kind::Bool, Form::Integer | Form::Text) => Form::Bool,
            (Kind::Decimal(_), Form::Exact | Form::Float | Form::Integer)
                if natural.scale().is_none_or(|places| places == 0) =>
            {
                Form::Exact
            }
            (Kind::F64, Form::Exact | Form::Integer) => Form::Float,
            (Kind::I16 | Kind::I32, Form::Integer) => form,
            (Kind::Date, Form::Text | Form::Moment { .. }) => Form::Date,
            (Kind::Timestamp | Kind::LocalTimestamp, Form::Text | Form::Integer | Form::Date | Form::Moment { .. }) => {
                Form::Moment { has_zone: matches!(kind, Kind::Timestamp) }
            }
            (Kind::Json(_), Form::Text) => Form::Json,
            (Kind::Uuid, Form::Text) => Form::Uuid,
            // A column with no type had nothing in it to go by.
            (Kind::I64 | Kind::F64, Form::Text) if self.declared.is_empty() && self.sample.is_none() => {
                if kind.is_integer() { Form::Integer } else { Form::Float }
            }
            _ => return None,
        })
    }

    pub fn holding(&self, kind: &Kind, is_key: bool) -> Option<ExistingColumn> {
        let form = self.form_for(kind)?;
        Some(ExistingColumn {
            precision: self.precision().filter(|_| form == Form::Exact),
            form,
            cast: self.cast.clone(),
            sample: self.sample.clone(),
            is_key,
            is_generated: self.is_generated,
            collation: self.collation.clone(),
            skips_null: self.is_closed_to_inserts && !self.has_default(),
            digest_key: Default::default(),
        })
    }

    /// Its default, where that is a plain value of the kind.
    pub fn literal_default(&self, kind: &Kind) -> Option<Value> {
        let found = LITERAL.captures(self.default.as_deref()?)?;
        let text = found.get(1).or(found.get(2))?.as_str().replace("''", "'");
        let column = self.holding(kind, false)?;
        let is_plain =
            matches!(column.form, Form::Integer | Form::Float | Form::Exact | Form::Bool | Form::Text | Form::Enum);
        let value = column.decode(kind, Value::Text(text));
        let fits = kind.parse(&kind.to_json(&value)).is_ok_and(|parsed| parsed == value);
        (is_plain && fits && !matches!(kind, Kind::Secret)).then_some(value)
    }

    pub fn has_default(&self) -> bool {
        self.default.as_ref().is_some_and(|default| !default.to_uppercase().starts_with("NULL"))
    }
}

/// Whether each value of `natural` is one of `kind`.
fn holds(kind: &Kind, natural: &Kind) -> bool {
    match (kind, natural) {
        (Kind::List(item), Kind::List(natural)) => holds(item, natural),
        (Kind::Enum(declared), Kind::Enum(values)) => values.iter().all(|value| declared.contains(value)),
        (Kind::Decimal(declared), Kind::Decimal(places)) => declared >= places,
        (Kind::I32, Kind::I16) | (Kind::I64 | Kind::WideI64, Kind::I16 | Kind::I32) => true,
        _ => kind.name() == natural.name(),
    }
}
