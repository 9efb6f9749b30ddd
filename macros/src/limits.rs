//! The `len`, `range`, `pattern`, `email`, `url`, `max_bytes` and `accept` options of entity and input fields.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, RangeLimits};

use crate::{
    mistakes::Mistakes,
    options::Options,
    syntax::{json_literal, optional},
};

/// An expression for the runtime's `Limits`, or `None` where no constraint is declared.
pub fn expand(options: &Options, mistakes: &mut Mistakes) -> Option<TokenStream> {
    options.exclude("email", "url", "text has one format", mistakes);
    let [min_len, max_len] = bounds(options, "len", mistakes).map(optional);
    let [min, max] = bounds(options, "range", mistakes).map(|bound| {
        optional(
            bound
                .map(|bound| json_literal(bound).unwrap_or_else(|| quote!(::onefold::serde_json::Value::from(#bound)))),
        )
    });
    let pattern = options.text("pattern", mistakes);
    if let Some((pattern, Err(error))) = pattern.as_ref().map(|text| (text, regex_syntax::parse(&text.value()))) {
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        mistakes.add(pattern, format!("this is not a regular expression: {cause}"));
    }
    let pattern = optional(pattern.map(|pattern| quote!(::std::string::String::from(#pattern))));
    let format = match (options.has("email"), options.has("url")) {
        (true, _) => Some(quote!(::onefold::__private::Format::Email)),
        (_, true) => Some(quote!(::onefold::__private::Format::Url)),
        _ => None,
    };
    let format = optional(format);
    let max_bytes = optional(options.value("max_bytes"));
    let accept = options.text("accept", mistakes);
    let is_type = |each: &str| each.trim().split_once('/').is_some_and(|(family, _)| !family.contains(['*', ' ']));
    if let Some(list) = accept.as_ref().filter(|list| !list.value().split(',').all(is_type)) {
        mistakes.add(list, "write media types, joined by commas: \"image/*, application/pdf\"");
    }
    let accept = optional(accept.map(|list| quote!(::std::string::String::from(#list))));
    ["len", "range", "pattern", "email", "url", "max_bytes", "accept"].iter().any(|name| options.has(name)).then(|| {
        quote!(::onefold::__private::Limits {
            min_len: #min_len, max_len: #max_len, min: #min, max: #max, pattern: #pattern, format: #format,
            max_bytes: #max_bytes, accept: #accept,
        })
    })
}

fn bounds<'a>(options: &'a Options, name: &str, mistakes: &mut Mistakes) -> [Option<&'a Expr>; 2] {
    match options.value(name) {
        None => {}
        Some(Expr::Range(range)) if range.end.is_none() || matches!(range.limits, RangeLimits::Closed(_)) => {
            return [range.start.as_deref(), range.end.as_deref()];
        }
        Some(other) => mistakes.add(other, format!("`{name}` takes an inclusive range: `1..=200`, `..=200` or `1..`")),
    }
    [None, None]
}
