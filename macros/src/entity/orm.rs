//! Expands to the SeaORM entity, in a module named after the struct.

use heck::ToSnakeCase;
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Ident, ext::IdentExt};

use super::ast::Entity;
use crate::syntax;

pub fn expand(entity: &Entity) -> TokenStream {
    let Entity { vis, ident, .. } = entity;
    let module = ident.unraw().to_string().to_snake_case();
    let module = syn::parse_str(&module).unwrap_or_else(|_| Ident::new_raw(&module, Span::call_site()));

    // The author's types are named outside the module, where their paths mean what the author wrote.
    let mut stored = Vec::new();
    let mut columns = Vec::new();
    for (at, field) in entity.fields.iter().enumerate() {
        let (member, name, ty) = (&field.ident, &field.name, field.value_type());
        let mut column_type = quote!(#ty);
        if !syntax::is_named(ty, &["String", "bool", "i16", "i32", "i64", "f64"]) {
            let (is_list, ty) = (syntax::is_named(ty, &["Vec"]), field.checked_type(entity));
            let ty = if is_list { quote!(::onefold::Json<#ty>) } else { quote!(#ty) };
            let alias = format_ident!("__{}Field{at}", ident.unraw());
            stored.push(quote!(type #alias = #ty;));
            column_type = quote!(super::#alias);
        }
        if field.is_nullable() {
            column_type = quote!(Option<#column_type>);
        }
        let counts_up = entity.generates(field) && !syntax::is_named(ty, &["Uuid"]);
        let key = field.options.has("key").then(|| quote!(primary_key, auto_increment = #counts_up,));
        columns.push(quote!(#[sea_orm(#key column_name = #name)] pub #member: #column_type));
        if field.options.has("ignore_case") {
            let (member, name) = (format_ident!("{name}_folded"), format!("_fold_{name}"));
            columns.push(quote!(#[sea_orm(column_name = #name)] pub #member: Option<String>));
        }
    }
    for (name, _, ty) in entity.added_fields() {
        let member = Ident::new(name, Span::call_site());
        columns.push(quote!(pub #member: #ty));
    }

    let (table, doc) = (entity.table(), format!("The SeaORM entity of [`{ident}`], for use with `Cx::transaction`."));
    quote! {
        #(#stored)*

        #[doc = #doc]
        #[allow(missing_docs, dead_code)]
        #vis mod #module {
            use ::onefold::{sea_orm, sea_orm::entity::prelude::*};
            #[allow(unused_imports)]
            use ::onefold::serde_json;

            #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
            #[sea_orm(table_name = #table)]
            pub struct Model { #(#columns),* }

            #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {}

            impl ActiveModelBehavior for ActiveModel {}
        }
    }
}
