//! What an entity declares of a table that Onefold did not make.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;

use super::{ast::Entity, descriptor};
use crate::{mistakes::Mistakes, options::Options, syntax::optional};

pub fn check(entity: &Entity, mistakes: &mut Mistakes) {
    let mut refuse = |options: &Options, names: &[&str], why: &str| {
        for name in names {
            options.get(name).into_iter().for_each(|meta| mistakes.add(meta, format!("`{name}` {why}")));
        }
    };
    if entity.is_adopted() {
        let why = "would alter the table, and Onefold never alters one that it did not make";
        refuse(&entity.options, &["soft_delete", "tenant", "index", "renamed_from"], why);
        for field in &entity.fields {
            refuse(&field.options, &["ignore_case", "index", "backfill", "renamed_from"], why);
        }
        return;
    }
    let why = "is for a table that is there already; name that with `#[entity(table = \"…\")]`";
    refuse(&entity.options, &["schema", "read_only"], why);
    entity.references.iter().for_each(|reference| refuse(reference, &["fields"], why));
    for field in &entity.fields {
        refuse(&field.options, &["column", "read_only"], why);
        refuse(
            &field.options,
            if field.is_left_to_database() { &["default"] } else { &[] },
            &format!("with `database` {why}"),
        );
    }
}

/// The members of the descriptor that say so.
pub fn expand(entity: &Entity, mistakes: &mut Mistakes) -> Option<TokenStream> {
    let (table, options) = (entity.options.text("table", mistakes)?, &entity.options);
    let schema = optional(options.text("schema", mistakes));
    let is_read_only = options.has("read_only") || entity.keys().is_empty();
    let references: Vec<_> = entity.references.iter().filter_map(|each| reference(entity, each, mistakes)).collect();
    let ident = entity.ident.to_string();
    Some(quote! {
        mapping: rt::Mapping::adopted(#schema, #table, #is_read_only),
        references: ::std::vec![#(#references),*],
        declared_as: ::core::concat!(::core::module_path!(), "::", #ident),
    })
}

fn reference(entity: &Entity, options: &Options, mistakes: &mut Mistakes) -> Option<TokenStream> {
    let (Some(target), true) = (options.value("to"), options.has("relation") && options.has("fields")) else {
        mistakes.add(&entity.ident, "write `#[reference(relation = line, to = Line, fields(order_id, line_no))]`");
        return None;
    };
    let [fields, keys] = ["fields", "keys"].map(|name| options.lists(name, mistakes).concat());
    let fields: Vec<_> = fields.iter().filter_map(|name| descriptor::position(entity, name, mistakes)).collect();
    let keys = keys.iter().map(|name| name.unraw().to_string());
    let reference = descriptor::reference(options, quote!(<#target as ::onefold::Entity>::__NAME), None, mistakes);
    Some(
        quote!(rt::WideReference { fields: ::std::vec![#(#fields),*], keys: ::std::vec![#(#keys),*], reference: #reference }),
    )
}
