//! Expands the options that say how the console lists an entity.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Ident, Token, ext::IdentExt, parse::ParseStream};

use crate::{mistakes::Mistakes, options::Options};

/// Each gives whether it sorts downwards, and the field.
fn column(input: ParseStream<'_>) -> syn::Result<(bool, Ident)> {
    Ok((false, input.call(Ident::parse_any)?))
}

fn sort_key(input: ParseStream<'_>) -> syn::Result<(bool, Ident)> {
    Ok((input.parse::<Option<Token![-]>>()?.is_some(), input.call(Ident::parse_any)?))
}

/// The descriptor's members for `columns(a, b)` and `sort(a, -b)`.
pub fn expand(options: &Options, fields: &[&str], mistakes: &mut Mistakes) -> TokenStream {
    let members = ["columns", "sort"].into_iter().filter(|option| options.has(option)).map(|option| {
        let key = if option == "sort" { sort_key } else { column };
        let mut keys = Vec::new();
        for list in options.all(option).filter_map(|meta| meta.require_list().ok()) {
            let parsed = list.parse_args_with(|input: ParseStream<'_>| input.parse_terminated(key, Token![,]));
            for (is_descending, ident) in mistakes.keep(parsed).into_iter().flatten() {
                let name = ident.unraw().to_string();
                if !fields.contains(&name.as_str()) {
                    mistakes.unknown(&ident, "field", &name, fields);
                }
                keys.push(if is_descending { format!("-{name}") } else { name });
            }
        }
        let member = quote::format_ident!("{option}");
        quote!(#member: &[#(#keys),*],)
    });
    members.collect()
}
