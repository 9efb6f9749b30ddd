//! Expands to the expression that builds an entity's descriptor.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{BinOp, Expr, Ident, Type, ext::IdentExt, spanned::Spanned};

use super::{
    adopted,
    ast::{Entity, Field, Transition},
    computed, listing, search,
};
use crate::{
    approval::{self, Place},
    limits,
    mistakes::Mistakes,
    names,
    options::Options,
    rule::{self, Subject},
    syntax::{self, optional},
};

pub fn expand(entity: &Entity, mistakes: &mut Mistakes) -> TokenStream {
    let Entity { name, description, options, ident, .. } = entity;
    let names = [entity.field_names(), entity.computed.iter().map(|field| field.name.as_str()).collect()].concat();
    let rules = rules(&entity.access, &names, mistakes);
    let fields: Vec<_> = entity.fields.iter().map(|declared| field(entity, declared, &names, mistakes)).collect();
    let flagged =
        |flag: &'static str| entity.fields.iter().enumerate().filter(move |(_, field)| field.options.has(flag));
    let key = flagged("key").map(|(at, _)| at);
    let [uniques, indexes] = ["unique", "index"].map(|option| {
        let composites = options.lists(option, mistakes).into_iter();
        let composites: Vec<Vec<usize>> =
            composites.map(|set| set.iter().filter_map(|name| position(entity, name, mistakes)).collect()).collect();
        let numbers = flagged("numbered").filter(|_| option == "unique");
        let numbers = numbers.map(|(at, field)| [series(entity, field, &mut Mistakes::default()), vec![at]].concat());
        let sets = flagged(option).map(|(at, _)| vec![at]).chain(composites).chain(numbers);
        let sets = sets.map(|set| quote!(::std::vec![#(#set),*]));
        quote!(::std::vec![#(#sets),*])
    });
    let exposure = match (options.has("internal"), options.has("rest_only")) {
        (true, _) => quote!(Internal),
        (_, true) => quote!(RestOnly),
        _ => quote!(Everywhere),
    };
    let hooks = optional(options.get("hooks").map(|at| quote_spanned!(at.span()=> rt::hooks::<#ident>())));
    let check = optional(options.value("check").map(|check| quote!(|record| rt::check::<#ident>(record, #check))));
    let renamed_from = optional(name_option(options, "renamed_from", mistakes));
    let [soft_delete, tenanted, builtin] = ["soft_delete", "tenant", "__builtin"].map(|flag| options.has(flag));
    let (table, approvals) = (entity.table(), approvals(entity, &names, mistakes));
    let mapping = adopted::expand(entity, mistakes).unwrap_or_else(|| quote!(mapping: rt::Mapping::owned(#table),));
    let (searched, listing) = (search::related_labels(entity, mistakes), listing::expand(options, &names, mistakes));
    let computed: Vec<_> =
        entity.computed.iter().filter_map(|field| computed::expand(entity, field, mistakes)).collect();
    let computed = (!computed.is_empty()).then(|| quote!(computed: ::std::vec![#(#computed),*],));
    quote! {
        rt::Entity {
            #mapping
            description: #description,
            fields: ::std::vec![#(#fields),*],
            key: ::std::vec![#(#key),*],
            uniques: #uniques,
            indexes: #indexes,
            soft_delete: #soft_delete,
            tenanted: #tenanted,
            builtin: #builtin,
            exposure: rt::Exposure::#exposure,
            hooks: #hooks,
            check: #check,
            renamed_from: #renamed_from,
            #approvals
            #computed
            #searched
            #listing
            ..rt::Entity::new(#name, #rules)
        }
        .completed()
    }
}

/// Those of the entity, its fields and its transitions.
fn approvals(entity: &Entity, names: &[&str], mistakes: &mut Mistakes) -> Option<TokenStream> {
    let mut all = approval::expand(&entity.options, Place::Entity(names), mistakes);
    for (at, field) in entity.fields.iter().enumerate() {
        all.extend(approval::expand(&field.options, Place::Field(names, at), mistakes));
        for Transition { ident, options } in &field.transitions {
            all.extend(approval::expand(options, Place::Transition(names, &ident.unraw().to_string()), mistakes));
        }
    }
    (!all.is_empty()).then(|| quote!(approvals: ::std::vec![#(#all),*],))
}

pub fn position(entity: &Entity, name: &Ident, mistakes: &mut Mistakes) -> Option<usize> {
    let names = entity.field_names();
    let found = entity.fields.iter().position(|field| field.ident == *name);
    let found = found.or_else(|| names.iter().position(|known| name == known));
    if found.is_none() {
        mistakes.unknown(name, "field", &name.to_string(), &names);
    }
    found
}

/// The positions of the fields that tell a number's series apart.
fn series(entity: &Entity, field: &Field, mistakes: &mut Mistakes) -> Vec<usize> {
    let mut series = Vec::new();
    for name in field.options.lists("numbered", mistakes).concat() {
        let Some(at) = position(entity, &name, mistakes) else { continue };
        let is_fixed = |part: &Field| {
            !part.is_nullable() && ["immutable", "set", "key"].iter().any(|option| part.options.has(option))
        };
        match entity.fields.get(at) {
            Some(part) if is_fixed(part) => series.push(at),
            Some(_) => mistakes.add(name, "a record stays in its series; make this field `immutable`, and no `Option`"),
            None => mistakes.add(name, "name a field of your own; each tenant has its own series anyway"),
        }
    }
    series
}

fn name_option(options: &Options, option: &str, mistakes: &mut Mistakes) -> Option<String> {
    options.ident(option, mistakes).map(|name| names::of(&name, option, mistakes))
}

fn rules(access: &Options, fields: &[&str], mistakes: &mut Mistakes) -> TokenStream {
    // Each rule is lowered once, so that a mistake in it is reported once.
    let mut lower = |name: &str| {
        let subject = if name == "update" { Subject::Change(fields) } else { Subject::Record(fields) };
        access.value(name).map(|rule| rule::expand(Some(rule), subject, mistakes))
    };
    let admin_only = quote!(rt::Rule::admin_only());
    let read = lower("read").unwrap_or_else(|| admin_only.clone());
    let write = lower("write").unwrap_or(admin_only);
    let [create, update, delete] =
        ["create", "update", "delete"].map(|name| lower(name).unwrap_or_else(|| write.clone()));
    let restore = lower("restore").unwrap_or_else(|| delete.clone());
    quote!(rt::Rules { read: #read, create: #create, update: #update, delete: #delete, restore: #restore })
}

fn field(entity: &Entity, field: &Field, fields: &[&str], mistakes: &mut Mistakes) -> TokenStream {
    let Field { name, description, options, .. } = field;
    let ty = field.value_type();
    let mut settings = Vec::new();
    let mut set = |name: &str, value: TokenStream| {
        let name = Ident::new(name, proc_macro2::Span::call_site());
        settings.push(quote!(#name: #value));
    };

    if !description.is_empty() {
        set("description", quote!(#description));
    }
    if field.is_nullable() {
        set("nullable", quote!(true));
    }
    for flag in ["immutable", "label", "search", "ignore_case", "withheld", "untrusted"]
        .into_iter()
        .filter(|flag| options.has(flag))
    {
        set(flag, quote!(true));
    }
    if let Some(language) = search::language(options, mistakes) {
        set("language", language);
    }
    if let Some(limits) = limits::expand(options, mistakes) {
        set("limits", limits);
    }
    for (option, value) in
        ["default", "backfill"].into_iter().filter_map(|option| Some((option, options.value(option)?)))
    {
        if option == "default" && field.is_left_to_database() {
            set("is_left_to_database", quote!(true));
            continue;
        }
        let wire = syntax::wire_value(value, ty);
        set(option, optional(Some(quote!(&|| #wire))));
        let is_constant =
            syntax::json_literal(value).is_some() || matches!(value, Expr::Path(path) if path.path.segments.len() > 1);
        if option == "default" && !is_constant {
            set("default_varies", quote!(true));
        }
    }
    for (option, subject) in [("read", Subject::Record(fields)), ("write", Subject::Change(fields))] {
        if let Some(rule) = options.value(option) {
            set(option, optional(Some(rule::expand(Some(rule), subject, mistakes))));
        }
    }
    for option in ["renamed_from", "alias"] {
        if let Some(name) = name_option(options, option, mistakes) {
            set(option, optional(Some(name)));
        }
    }
    if let Some(source) = options.value("set") {
        match source.to_token_stream().to_string().replace(' ', "").as_str() {
            "caller.id" => set("source", quote!(rt::Source::CallerId)),
            "caller.email" => set("source", quote!(rt::Source::CallerEmail)),
            _ => mistakes
                .add(source, "a field can be set from `caller.id` or `caller.email`; for a constant use `default`"),
        }
    }
    if options.has("numbered") {
        let series = series(entity, field, mistakes);
        set("source", quote!(rt::Source::Series));
        set("series", quote!(&[#(#series),*]));
    }
    if let Some(target) = options.value("references") {
        if !matches!(target, Expr::Path(_)) {
            mistakes.add(target, "name the entity's struct, without quotes: `references = Artist`");
        }
        // In a table of others, a reference may be a narrower integer than its key.
        let target = match entity.is_adopted() {
            true => quote!(<#target as ::onefold::Entity>::__NAME),
            false => quote_spanned!(ty.span()=> rt::target::<#target, #ty>()),
        };
        set("reference", optional(Some(reference(options, target, field.name.strip_suffix("_id"), mistakes))));
    }
    if options.has("read_only") {
        set("source", quote!(rt::Source::Database));
    }
    if !field.transitions.is_empty() {
        let transitions: Vec<_> = field.transitions.iter().map(|each| transition(each, ty, fields, mistakes)).collect();
        set("transitions", quote!(::std::vec![#(#transitions),*]));
    }
    if options.has("as_string") {
        set("kind", quote!(rt::Kind::WideI64));
    }
    let ty = field.checked_type(entity);
    let plain = quote!(rt::field::<#ty>(#name));
    let plain = options.text("column", mistakes).map_or(plain.clone(), |column| quote!(rt::in_column(#column, #plain)));
    if settings.is_empty() { plain } else { quote!(rt::Field { #(#settings,)* ..#plain }) }
}

pub fn reference(options: &Options, target: TokenStream, usual: Option<&str>, mistakes: &mut Mistakes) -> TokenStream {
    let relation = name_option(options, "relation", mistakes);
    let relation = relation.as_deref().or(usual);
    let inverse = optional(name_option(options, "inverse", mistakes));
    let on_delete = options.ident("on_delete", mistakes);
    let on_delete = match on_delete.as_ref().map(Ident::to_string).as_deref() {
        None | Some("restrict") => quote!(Restrict),
        Some("cascade") => quote!(Cascade),
        Some("set_null") => quote!(SetNull),
        Some("database") => quote!(Database),
        Some(other) => {
            mistakes.unknown(&on_delete, "choice", other, &["restrict", "cascade", "set_null"]);
            quote!(Restrict)
        }
    };
    quote!(rt::Reference { target: #target, relation: #relation, inverse: #inverse, on_delete: rt::OnDelete::#on_delete })
}

fn transition(transition: &Transition, ty: &Type, fields: &[&str], mistakes: &mut Mistakes) -> TokenStream {
    let Transition { ident, options } = transition;
    let name = ident.unraw().to_string();
    names::check(ident, "transition", &name, mistakes);
    let [from, to] = ["from", "to"].map(|side| {
        let mut variants = Vec::new();
        match options.value(side) {
            Some(states) => alternatives(states, &mut variants, mistakes),
            None => mistakes.add(ident, format!("this transition needs `{side} = State`")),
        }
        variants.into_iter().map(|variant| quote!(<#ty>::#variant.as_str())).collect::<Vec<_>>()
    });
    if to.len() > 1 {
        mistakes.add(options.value("to"), "a transition leads to one state");
    }
    let [access, undo] =
        ["access", "undo"].map(|which| rule::expand(options.value(which), Subject::Change(fields), mistakes));
    options.exclude("operation", "undo", "the operation's `undo` rule decides", mistakes);
    let operation = name_option(options, "operation", mistakes);
    // Whoever may call the operation may make it.
    let is_open = operation.is_some() && !options.has("access");
    let access = if is_open { quote!(rt::Rule { test: rt::Test::Public, text: "public" }) } else { access };
    let operation = optional(operation);
    quote!(rt::Transition { name: #name, from: ::std::vec![#(#from),*], to: #(#to)*, access: #access, undo: #undo, operation: #operation })
}

/// The variants of `A | B | C`, each with or without its enum's name.
fn alternatives<'a>(states: &'a Expr, variants: &mut Vec<&'a Ident>, mistakes: &mut Mistakes) {
    match states {
        Expr::Binary(either) if matches!(either.op, BinOp::BitOr(_)) => {
            alternatives(&either.left, variants, mistakes);
            alternatives(&either.right, variants, mistakes);
        }
        Expr::Path(path) => variants.extend(path.path.segments.last().map(|segment| &segment.ident)),
        _ => mistakes.add(states, "name variants of the field's enum, joined by `|`"),
    }
}
