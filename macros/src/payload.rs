//! `#[input]` and `#[output]`: the structs that operations take and return.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Fields, ItemStruct, ext::IdentExt, parse_quote, spanned::Spanned};

use crate::{
    limits,
    mistakes::Mistakes,
    names::{self, Docs},
    options::{Examples, Options},
    syntax,
};

const FIELD_OPTIONS: Examples = &[
    "len = 1..=200",
    "range = 0..=100",
    "pattern = \"^[a-z]+$\"",
    "email",
    "url",
    "max_bytes = 10 << 20",
    "accept = \"image/*\"",
    "default = value",
    "references = Entity",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Input,
    Output,
}

pub fn expand(direction: Direction, options: TokenStream, item: TokenStream) -> TokenStream {
    let mut mistakes = Mistakes::default();
    let parsed = syn::parse2::<ItemStruct>(item.clone()).ok();
    let Some(mut item) =
        parsed.filter(|item| matches!(item.fields, Fields::Named(_)) && item.generics.params.is_empty())
    else {
        mistakes.add(&item, "this goes on a struct with named fields and no generics; for an enum use #[enumeration]");
        return quote!(#mistakes #item);
    };
    Options::parse(options, &[], &mut mistakes);
    names::check_rename_all(&item.attrs, &mut mistakes);

    let ident = &item.ident;
    let mut defaults = Vec::new();
    for field in &mut item.fields {
        let Some(name) = &field.ident else { continue };
        names::on_wire(&field.attrs, name, name.unraw().to_string(), "field", &mut mistakes);
        Docs::read(&field.attrs, &mut mistakes);
        let accepted = if direction == Direction::Input { FIELD_OPTIONS } else { &[] };
        let options = Options::take(&mut field.attrs, "field", accepted, &mut mistakes);
        if let Some(limits) = limits::expand(&options, &mut mistakes) {
            field.attrs.push(parse_quote!(#[schemars(transform = ::onefold::__private::constrain(#limits))]));
        }
        if let Some(target) = options.value("references") {
            let key = syntax::inside(&field.ty, "Option").unwrap_or(&field.ty);
            let key = syntax::inside(key, "Vec").unwrap_or(key);
            let entity = quote_spanned!(key.span()=> ::onefold::__private::target::<#target, #key>());
            field.attrs.push(parse_quote!(#[schemars(transform = ::onefold::__private::refer(#entity))]));
        }
        if let Some(default) = options.value("default") {
            let (ty, function) = (&field.ty, format_ident!("__default_{}", name.unraw()));
            let path = format!("{ident}::{function}");
            field.attrs.push(parse_quote!(#[serde(default = #path)]));
            let value = match syntax::json_literal(default) {
                Some(literal) => quote!(::onefold::__private::literal_default(#literal)),
                None => quote!(#default),
            };
            defaults.push(quote!(fn #function() -> #ty { #value }));
        }
    }

    let only_for_input = (direction == Direction::Input).then(|| {
        (
            quote!(#[derive(::onefold::__private::serde::Deserialize)] #[serde(deny_unknown_fields)]),
            quote!(impl ::onefold::__private::Input for #ident {} impl #ident { #(#defaults)* }),
        )
    });
    let (derives, impls) = only_for_input.unwrap_or_default();
    quote! {
        #mistakes
        #[derive(Clone, Debug, PartialEq, ::onefold::__private::serde::Serialize, ::onefold::__private::schemars::JsonSchema)]
        #derives
        #[serde(crate = "::onefold::__private::serde")]
        #[schemars(crate = "::onefold::__private::schemars")]
        #item
        #impls
    }
}
