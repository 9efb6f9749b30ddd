//! Expands the options that say how the console lists an entity.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Ident, Token, ext::IdentExt, parse::ParseStream};

use crate::{mistakes::Mistakes, options::Options};

/// The descriptor's members for `columns(a, b)` and `sort(a, -b)`.
pub fn expand(options: &Options, fields: &[&str], mistakes: &mut Mistakes) -> TokenStream {
    let members = ["columns", "sort"].into_iter().filter(|option| options.has(option)).map(|option| {
        let key = |input: ParseStream<'_>| {
            let is_descending = option == "sort" && input.parse::<Option<Token![-]>>()?.is_some();
            syn::Result::Ok((is_descending, input.call(Ident::parse_any)?))
        };
        let mut keys = Vec::new();
        for list in options.all(option).filter_map(|meta| meta.require_list().ok()) {
            let mut given = Vec::new();
            let parsed = list.parse_args_with(|input: ParseStream<'_>| {
                while !input.is_empty() {
                    given.push(key(input)?);
                    if !input.is_empty() {
                        input.parse::<Token![,]>()?;
                    }
                }
                Ok(())
            });
            mistakes.keep(parsed);
            for (is_descending, ident) in given {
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
