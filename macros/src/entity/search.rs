//! Expands the options that say how an entity is searched.

use heck::ToUpperCamelCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Expr, Token, punctuated::Punctuated};

use super::{ast::Entity, computed::walk};
use crate::{mistakes::Mistakes, options::Options, syntax::dotted};

const LANGUAGES: [&str; 18] = [
    "arabic",
    "danish",
    "dutch",
    "english",
    "finnish",
    "french",
    "german",
    "greek",
    "hungarian",
    "italian",
    "norwegian",
    "portuguese",
    "romanian",
    "russian",
    "spanish",
    "swedish",
    "tamil",
    "turkish",
];

pub fn language(options: &Options, mistakes: &mut Mistakes) -> Option<TokenStream> {
    let ident = options.ident("language", mistakes)?;
    let name = ident.to_string();
    if !LANGUAGES.contains(&name.as_str()) {
        mistakes.unknown(&ident, "language", &name, &LANGUAGES);
        return None;
    }
    let variant = format_ident!("{}", name.to_upper_camel_case());
    Some(quote!(Some(rt::Language::#variant)))
}

/// The descriptor's member for `search(album, album.artist)`, with code by which the compiler checks the names.
pub fn related_labels(entity: &Entity, mistakes: &mut Mistakes) -> Option<TokenStream> {
    let (mut paths, mut checks) = (Vec::new(), Vec::new());
    for list in entity.options.all("search").filter_map(|meta| meta.require_list().ok()) {
        for path in mistakes.keep(list.parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated))? {
            let Some(part) = dotted(&path).map(|names| walk(&names)) else {
                mistakes.add(path, "name relations to one record, as in `search(album, album.artist)`");
                continue;
            };
            paths.push(part.text);
            checks.push(part.check);
        }
    }
    let ident = &entity.ident;
    (!paths.is_empty()).then(|| {
        quote!(searches_labels_of: {
            use rt::classes as c;
            let _ = |record: c::Of<#ident>| { #(#checks;)* };
            &[#(#paths),*]
        },)
    })
}
