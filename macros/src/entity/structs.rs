//! Expands to what handlers use: the record, its typed columns, and its create and patch structs.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Ident, Type, ext::IdentExt, spanned::Spanned};

use super::ast::{Entity, Field};

pub fn expand(entity: &Entity, descriptor: &TokenStream) -> TokenStream {
    let (record, conversions) = (record(entity), conversions(entity, descriptor));
    let (new, patch) = (new(entity), patch(entity));
    let aliases = declared(entity).filter_map(|field| {
        let (alias, ty) = (field.alias(entity)?, field.value_type());
        let check = quote_spanned!(ty.span()=> ::onefold::__private::field_type::<#ty>());
        let checked = quote!(<[(); #check] as ::onefold::__private::Checked<#ty>>::Type);
        Some(quote!(#[allow(non_camel_case_types)] type #alias = #checked;))
    });
    quote!(#(#aliases)* #record #conversions #new #patch)
}

/// The declared fields, without those that clash with an added one: that mistake has been reported.
fn declared(entity: &Entity) -> impl Iterator<Item = &Field> {
    let added = entity.added_fields();
    entity.fields.iter().filter(move |field| !added.iter().any(|(name, ..)| field.ident == name))
}

/// The field's type for generated code, in an `Option` where it is one or `may_lack` its value.
fn checked(entity: &Entity, field: &Field, may_lack: bool) -> TokenStream {
    let ty = field.checked_type(entity);
    if may_lack || field.is_nullable() { quote!(Option<#ty>) } else { quote!(#ty) }
}

fn docs(field: &Field) -> TokenStream {
    let description =
        if field.description.is_empty() { format!("The `{}` field.", field.name) } else { field.description.clone() };
    quote!(#[doc = #description])
}

fn record(entity: &Entity) -> TokenStream {
    let Entity { attributes, vis, ident, .. } = entity;
    let fields = declared(entity).map(|field| {
        let Field { attributes, vis, ident, ty, .. } = field;
        let ty = if field.may_be_hidden() && !field.is_nullable() { quote!(Option<#ty>) } else { quote!(#ty) };
        quote!(#(#attributes)* #vis #ident: #ty)
    });
    let added = entity.added_fields();
    let added_fields = added.iter().map(|(name, doc, ty)| {
        let name = Ident::new(name, Span::call_site());
        quote!(#[doc = #doc] pub #name: #ty)
    });

    let column = |ident: &str, name: &str, ty: &Type| {
        let (constant, doc) =
            (format_ident!("{}", ident.to_uppercase()), format!("The `{name}` field, for filters and sorting."));
        quote!(#[doc = #doc] pub const #constant: ::onefold::Column<Self, #ty> = ::onefold::Column::named(#name);)
    };
    let columns = declared(entity)
        .chain(&entity.computed)
        .map(|field| column(&field.ident.unraw().to_string(), &field.name, field.value_type()));
    let added_columns =
        added.iter().map(|(name, _, ty)| column(name, name, crate::syntax::inside(ty, "Option").unwrap_or(ty)));
    let is_free = |name: &str| !entity.fields.iter().any(|field| field.ident == name);
    let wide = entity.references.iter().filter_map(|options| {
        Some((crate::syntax::as_ident(options.value("relation")?)?.unraw().to_string(), options.value("to")?))
    });
    let relations = entity.fields.iter().filter_map(Field::relation).chain(wide).filter(|(name, _)| is_free(name));
    let relations = relations.map(|(name, target)| {
        let (constant, doc) =
            (format_ident!("{}", name.to_uppercase()), format!("The `{name}` relation, for filters and sorting."));
        let ty = quote!(::onefold::Relation<Self, #target>);
        quote!(#[doc = #doc] pub const #constant: #ty = ::onefold::Relation::named(#name);)
    });
    let mut moves: Vec<_> = entity.fields.iter().flat_map(|field| &field.transitions).map(|each| &each.ident).collect();
    moves.sort();
    moves.dedup();
    let moves = moves.into_iter().map(|ident| {
        let name = ident.unraw().to_string();
        let doc = format!("The `{name}` transition, for `Cx::transition`.");
        quote!(#[doc = #doc] pub const fn #ident() -> ::onefold::Transition<Self> { ::onefold::Transition::named(#name) })
    });
    quote! {
        #(#attributes)*
        #[derive(Clone, Debug, PartialEq)]
        #vis struct #ident {
            #(#fields,)*
            #(#added_fields,)*
            __hidden: ::onefold::__private::Hidden,
        }

        #[allow(dead_code, private_interfaces)]
        impl #ident { #(#columns)* #(#added_columns)* #(#relations)* #(#moves)* }
    }
}

fn conversions(entity: &Entity, descriptor: &TokenStream) -> TokenStream {
    let Entity { ident, name, .. } = entity;
    let added =
        entity.added_fields().into_iter().map(|(name, _, ty)| (Ident::new(name, Span::call_site()), quote!(#ty)));
    let fields = declared(entity).map(|field| (field.ident.clone(), checked(entity, field, field.may_be_hidden())));
    let fields: Vec<_> = fields.chain(added).collect();
    let reads = fields.iter().map(|(field, ty)| quote!(#field: cells.take::<#ty>()?));
    let writes = fields.iter().map(|(field, ty)| quote!(<#ty as rt::FieldType>::into_value(self.#field)));

    let keys = entity.keys();
    let key_types = keys.iter().map(|key| &key.ty);
    let parts: Vec<_> = (0..keys.len()).map(|at| format_ident!("part_{at}")).collect();
    let (key_type, key_pattern) = match keys.len() {
        1 => (quote!(#(#key_types)*), quote!(#(#parts)*)),
        _ => (quote!((#(#key_types),*)), quote!((#(#parts),*))),
    };
    quote! {
        const _: () = {
            use ::onefold::__private as rt;

            impl ::onefold::Entity for #ident {
                type Key = #key_type;
                const __NAME: &'static str = #name;

                fn __descriptor() -> &'static rt::Entity {
                    static DESCRIPTOR: ::std::sync::LazyLock<rt::Entity> = ::std::sync::LazyLock::new(|| #descriptor);
                    &DESCRIPTOR
                }
                fn __key(#key_pattern: Self::Key) -> rt::Key {
                    ::std::vec![#(rt::FieldType::into_value(#parts)),*]
                }
                fn __from_cells(mut cells: rt::Cells) -> Option<Self> {
                    Some(Self { #(#reads,)* __hidden: cells.hidden() })
                }
                fn __into_cells(self) -> (::std::vec::Vec<rt::Value>, rt::Hidden) {
                    (::std::vec![#(#writes),*], self.__hidden)
                }
            }

            ::onefold::__record!(#ident);
        };
    }
}

fn new(entity: &Entity) -> TokenStream {
    let Entity { vis, ident, name, .. } = entity;
    let new = format_ident!("New{}", ident.unraw());
    let (mut members, mut entries) = (Vec::new(), Vec::new());
    let (mut parameters, mut initial) = (Vec::new(), Vec::new());
    for field in declared(entity).filter(|field| !entity.generates(field) && !field.is_filled_in()) {
        let (Field { ident, name, ty, .. }, docs) = (field, docs(field));
        let has_default = field.options.has("default");
        members.push(if has_default { quote!(#docs pub #ident: Option<#ty>) } else { quote!(#docs pub #ident: #ty) });
        if has_default || field.is_nullable() {
            initial.push(quote!(#ident: None));
            let ty =
                if has_default { checked(entity, field, false) } else { field.checked_type(entity).to_token_stream() };
            entries.push(quote!(data.put::<#ty>(#name, self.#ident)));
        } else {
            // These are parsed or written as bare numbers, which the compiler can follow only to a known type.
            let is_exact = crate::syntax::is_named(ty, &["Decimal", "Date", "Timestamp", "Uuid", "i16"]);
            parameters.push(if is_exact { quote!(#ident: #ty) } else { quote!(#ident: impl Into<#ty>) });
            initial.push(if is_exact { quote!(#ident) } else { quote!(#ident: #ident.into()) });
            let ty = field.checked_type(entity);
            entries.push(quote!(data.put::<#ty>(#name, Some(self.#ident))));
        }
    }
    if entity.options.has("tenant") {
        members.push(quote!(#[doc = "May be `None` where the caller has just one tenant."] pub tenant_id: Option<::onefold::Uuid>));
        initial.push(quote!(tenant_id: None));
        entries.push(quote!(data.put("tenant_id", self.tenant_id)));
    }
    let doc = format!("What `Cx::create` needs for a new `{name}`. `None` leaves a field to its default.");
    let data = data_impl(&quote!(NewRecord), &new, ident, &entries);
    quote! {
        #[doc = #doc]
        #[derive(Clone, Debug, PartialEq)]
        #[allow(dead_code)]
        #vis struct #new { #(#members),* }

        #[allow(dead_code, clippy::too_many_arguments, clippy::new_without_default)]
        impl #new {
            /// Takes the required fields, in the order declared.
            pub fn new(#(#parameters),*) -> Self {
                Self { #(#initial),* }
            }
        }
        #data
    }
}

fn patch(entity: &Entity) -> TokenStream {
    let Entity { vis, ident, name, .. } = entity;
    let patch = format_ident!("{}Patch", ident.unraw());
    let is_fixed =
        |field: &Field| field.is_filled_in() || ["key", "immutable"].iter().any(|option| field.options.has(option));
    let fields: Vec<_> = declared(entity).filter(|field| !is_fixed(field) && field.transitions.is_empty()).collect();
    let members = fields.iter().map(|field| {
        let (Field { ident, ty, .. }, docs) = (field, docs(field));
        quote!(#docs pub #ident: Option<#ty>)
    });
    let entries = fields.iter().map(|field| {
        let (Field { ident, name, .. }, ty) = (field, checked(entity, field, false));
        quote!(data.put::<#ty>(#name, self.#ident))
    });
    let doc = format!("What `Cx::update` changes in a `{name}`. `None` keeps a field, and `Some(None)` clears it.");
    let data = data_impl(&quote!(Patch), &patch, ident, &entries.collect::<Vec<_>>());
    quote! {
        #[doc = #doc]
        #[derive(Clone, Debug, Default, PartialEq)]
        #[allow(dead_code)]
        #vis struct #patch { #(#members),* }
        #data
    }
}

fn data_impl(role: &TokenStream, data: &Ident, entity: &Ident, entries: &[TokenStream]) -> TokenStream {
    quote! {
        impl ::onefold::#role for #data {
            type Entity = #entity;
            #[allow(unused_mut)]
            fn __data(self) -> ::onefold::__private::Data {
                let mut data = ::onefold::__private::Data::default();
                #(#entries;)*
                data
            }
        }
    }
}
