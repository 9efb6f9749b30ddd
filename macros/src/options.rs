//! Reads the options of an attribute: `flag`, `name = value` and `list(a, b)`.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Attribute, Expr, ExprLit, Ident, Lit, LitStr, Meta, Token, parse::Parser, punctuated::Punctuated};

use crate::{mistakes::Mistakes, syntax};

/// The options that an attribute accepts, each written as an example of its use. Names that start with two
/// underscores are the runtime's own, and are left out of messages.
pub type Examples = &'static [&'static str];

fn name_of(example: &str) -> &str {
    example.split([' ', '(']).next().unwrap_or(example)
}

/// Options keep their syntax, so that a mistake can point at its token.
#[derive(Default)]
pub struct Options(Vec<Meta>);

impl Options {
    pub fn parse(tokens: TokenStream, examples: Examples, mistakes: &mut Mistakes) -> Self {
        let mut options = Self::default();
        options.read(tokens, examples, mistakes);
        options
    }

    /// Removes every `#[name(…)]` from `attributes`, and reads them as one.
    pub fn take(attributes: &mut Vec<Attribute>, name: &str, examples: Examples, mistakes: &mut Mistakes) -> Self {
        let mut options = Self::default();
        for tokens in syntax::take_attributes(attributes, name, mistakes) {
            options.read(tokens, examples, mistakes);
        }
        options
    }

    fn read(&mut self, tokens: TokenStream, examples: Examples, mistakes: &mut Mistakes) {
        let parsed = mistakes.keep(Punctuated::<Meta, Token![,]>::parse_terminated.parse2(tokens));
        for meta in parsed.into_iter().flatten() {
            let name = meta.path().to_token_stream().to_string();
            let Some(example) = examples.iter().find(|example| name_of(example) == name) else {
                let public: Vec<_> = examples.iter().map(|e| name_of(e)).filter(|n| !n.starts_with("__")).collect();
                mistakes.unknown(meta.path(), "option", &name, &public);
                continue;
            };
            let form = example[name.len()..].chars().next();
            match (&meta, form) {
                (Meta::List(_), Some('(')) => self.0.push(meta),
                // All its terms have defaults.
                (Meta::Path(_), Some('(')) if ["approval", "numbered"].contains(&name.as_str()) => self.0.push(meta),
                (Meta::Path(_), None) | (Meta::NameValue(_), Some(' ')) if self.get(&name).is_some() => {
                    mistakes.add(meta.path(), format!("`{name}` is given twice; remove one"));
                }
                (Meta::Path(_), None) | (Meta::NameValue(_), Some(' ')) => self.0.push(meta),
                _ => mistakes.add(&meta, format!("write this option as `{example}`")),
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&Meta> {
        self.0.iter().find(|meta| meta.path().is_ident(name))
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &Meta> {
        self.0.iter().filter(move |meta| meta.path().is_ident(name))
    }

    /// Those that are not `name`.
    pub fn other_than(&self, name: &str) -> impl Iterator<Item = &Meta> {
        self.0.iter().filter(move |meta| !meta.path().is_ident(name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn value(&self, name: &str) -> Option<&Expr> {
        self.get(name)?.require_name_value().ok().map(|pair| &pair.value)
    }

    pub fn text(&self, name: &str, mistakes: &mut Mistakes) -> Option<LitStr> {
        match self.value(name)? {
            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => return Some(text.clone()),
            other => mistakes.add(other, format!("`{name}` takes text in double quotes")),
        }
        None
    }

    pub fn ident(&self, name: &str, mistakes: &mut Mistakes) -> Option<Ident> {
        let value = self.value(name)?;
        let ident = syntax::as_ident(value);
        if ident.is_none() {
            mistakes.add(value, format!("`{name}` takes a plain name, without quotes"));
        }
        ident.cloned()
    }

    /// The names inside each `name(a, b)`.
    pub fn lists(&self, name: &str, mistakes: &mut Mistakes) -> Vec<Vec<Ident>> {
        let lists = self.all(name).filter_map(|meta| meta.require_list().ok());
        let parsed = lists.map(|list| list.parse_args_with(Punctuated::<Ident, Token![,]>::parse_separated_nonempty));
        parsed.filter_map(|names| mistakes.keep(names)).map(|names| names.into_iter().collect()).collect()
    }

    /// The options inside each `name(…)`.
    pub fn nested(&self, name: &str, examples: Examples, mistakes: &mut Mistakes) -> Vec<Self> {
        let inside = |meta: &Meta| meta.require_list().map(|list| list.tokens.clone()).unwrap_or_default();
        self.all(name).map(|meta| Self::parse(inside(meta), examples, mistakes)).collect()
    }

    /// Reports `second` where `first` is given too.
    pub fn exclude(&self, first: &str, second: &str, reason: &str, mistakes: &mut Mistakes) {
        if let Some(meta) = self.get(second).filter(|_| self.has(first)) {
            mistakes.add(meta, format!("`{second}` does not go with `{first}`: {reason}"));
        }
    }
}
