//! `#[entity]`: a struct becomes a descriptor, typed structs for handlers, and a SeaORM entity.

mod adopted;
mod ast;
mod computed;
mod descriptor;
mod listing;
mod orm;
mod search;
mod structs;
mod valid;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Fields, ItemStruct};

use crate::mistakes::Mistakes;

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut mistakes = Mistakes::default();
    let parsed = syn::parse2::<ItemStruct>(item.clone()).ok();
    let Some(item) = parsed.filter(|item| matches!(item.fields, Fields::Named(_)) && item.generics.params.is_empty())
    else {
        mistakes.add(&item, "#[entity] goes on a struct with named fields and no generics");
        return quote!(#mistakes #item);
    };
    let entity = ast::Entity::parse(options, item, &mut mistakes);
    valid::check(&entity, &mut mistakes);
    adopted::check(&entity, &mut mistakes);
    let descriptor = descriptor::expand(&entity, &mut mistakes);
    if !mistakes.is_empty() {
        let stub = structs::expand(&entity, &quote!(::core::unreachable!()));
        return quote!(#mistakes #stub);
    }
    // SeaORM would take the columns for those that Onefold makes.
    let (structs, orm) = (structs::expand(&entity, &descriptor), (!entity.is_adopted()).then(|| orm::expand(&entity)));
    let members = computed::members(&entity);
    quote!(#structs #orm #members)
}
