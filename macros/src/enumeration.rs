//! `#[enumeration]`: an enum of unit variants, stored and sent as snake_case text.

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Fields, ItemEnum};

use crate::{
    mistakes::Mistakes,
    names::{self, Docs},
    options::{Examples, Options},
    syntax,
};

const OPTIONS: Examples = &["renamed_from = old_value", "text = \"PG-13\""];

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut mistakes = Mistakes::default();
    let Ok(mut item) = syn::parse2::<ItemEnum>(item.clone()) else {
        mistakes.add(&item, "#[enumeration] goes on an enum");
        return quote!(#mistakes #item);
    };
    Options::parse(options, &[], &mut mistakes);
    names::check_rename_all(&item.attrs, &mut mistakes);
    item.attrs.retain(|attribute| !attribute.path().is_ident("serde"));
    let mut description = Docs::read(&item.attrs, &mut mistakes).description;
    if item.variants.is_empty() {
        mistakes.add(&item.ident, "an enumeration needs at least one variant");
    }

    let (mut values, mut renames) = (Vec::<String>::new(), Vec::new());
    for variant in &mut item.variants {
        if !matches!(variant.fields, Fields::Unit) {
            mistakes.add(&variant.fields, "an enumeration's variants hold no data; for structured data use `Json<T>`");
            variant.fields = Fields::Unit;
        }
        let given = syntax::take_attributes(&mut variant.attrs, "value", &mut mistakes).into_iter();
        let given: Vec<_> = given.map(|tokens| Options::parse(tokens, OPTIONS, &mut mistakes)).collect();
        let text = given.iter().find_map(|options| options.text("text", &mut mistakes)).map(|text| text.value());
        let plain = variant.ident.to_string().to_snake_case();
        let value =
            text.unwrap_or_else(|| names::on_wire(&variant.attrs, &variant.ident, plain, "value", &mut mistakes));
        if values.contains(&value) {
            mistakes.add(&variant.ident, format!("the value `{value}` is taken twice; rename one"));
        }
        variant.attrs.retain(|attribute| !attribute.path().is_ident("serde"));
        for options in &given {
            let former = options.ident("renamed_from", &mut mistakes);
            renames.extend(
                former.map(|former| former.to_string().to_snake_case()).map(|former| quote!((#former, #value))),
            );
        }
        let meaning = Docs::read(&variant.attrs, &mut mistakes).description;
        if !meaning.is_empty() {
            description = format!("{description} {value}: {meaning}").trim().to_owned();
        }
        values.push(value);
    }

    let ident = &item.ident;
    let variants = item.variants.iter().map(|variant| &variant.ident);
    quote! {
        #mistakes
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #item
        ::onefold::__enumeration!(#ident, #description, [#(#variants = #values),*], [#(#renames),*]);
    }
}
