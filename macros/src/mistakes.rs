//! Collects the mistakes in one declaration.

use std::fmt::Display;

use proc_macro2::TokenStream;
use quote::ToTokens;

#[derive(Default)]
pub struct Mistakes(Vec<syn::Error>);

impl Mistakes {
    pub fn add(&mut self, at: impl ToTokens, message: impl Display) {
        self.0.push(syn::Error::new_spanned(at, message));
    }

    pub fn keep<T>(&mut self, outcome: syn::Result<T>) -> Option<T> {
        outcome.map_err(|error| self.0.push(error)).ok()
    }

    /// Reports a name that is not among `accepted`, with the nearest one.
    pub fn unknown(&mut self, at: impl ToTokens, what: &str, given: &str, accepted: &[&str]) {
        let scored = accepted.iter().map(|name| (strsim::jaro_winkler(given, name), name));
        let mend = match scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, name)) => format!("did you mean `{name}`?"),
            None if accepted.is_empty() => "there are none here; remove it".to_owned(),
            None => format!("use one of: {}", accepted.join(", ")),
        };
        self.add(at, format!("unknown {what} `{given}`; {mend}"));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl ToTokens for Mistakes {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.0.iter().map(syn::Error::to_compile_error));
    }
}
