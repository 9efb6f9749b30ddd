//! An entity's declaration, parsed.

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::format_ident;
use syn::{
    Attribute, Expr, Ident, ItemStruct, Token, Type, Visibility,
    ext::IdentExt,
    parse::{ParseStream, Parser},
    parse_quote,
};

use crate::{
    approval,
    mistakes::Mistakes,
    names::{self, Docs},
    options::{Examples, Options},
    syntax,
};

const OPTIONS: Examples = &[
    "soft_delete",
    "tenant",
    "unique(first_field, second_field)",
    "index(first_field, second_field)",
    "search(relation, relation.further_relation)",
    "columns(first_field, second_field)",
    "sort(first_field, -second_field)",
    "check = function",
    "hooks",
    "internal",
    "rest_only",
    "name = wire_name",
    "table = \"ExistingTable\"",
    "schema = \"sales\"",
    "read_only",
    "renamed_from = old_name",
    approval::OPTION,
    "__builtin",
];

const ACCESS: Examples =
    &["read = rule", "create = rule", "update = rule", "delete = rule", "restore = rule", "write = rule"];

const FIELD_OPTIONS: Examples = &[
    "key",
    "default = value",
    "len = 1..=200",
    "range = 0..=100",
    "pattern = \"^[a-z]+$\"",
    "email",
    "url",
    "max_bytes = 10 << 20",
    "accept = \"image/*\"",
    "as_string",
    "unique",
    "ignore_case",
    "index",
    "label",
    "search",
    "language = english",
    "references = Entity",
    "relation = name",
    "inverse = name",
    "on_delete = cascade",
    "read = rule",
    "write = rule",
    "set = caller.id",
    "numbered(field_of_the_series)",
    "immutable",
    "column = \"Existing Column\"",
    "read_only",
    "renamed_from = old_name",
    "alias = old_name",
    "backfill = value",
    "withheld",
    "untrusted",
    "computed = price * quantity",
    approval::OPTION,
];

const TRANSITION: Examples = &[
    "from = Open | Pending",
    "to = Closed",
    "operation = close_ticket",
    "access = rule",
    "undo = rule",
    approval::OPTION,
];

const REFERENCE: Examples = &[
    "to = Entity",
    "relation = name",
    "fields(first_field, second_field)",
    "keys(first_field, second_field)",
    "inverse = name",
    "on_delete = cascade",
];

pub struct Entity {
    pub attributes: Vec<Attribute>,
    pub vis: Visibility,
    pub ident: Ident,
    pub name: String,
    pub description: String,
    pub options: Options,
    pub access: Options,
    /// Each `#[reference(…)]`.
    pub references: Vec<Options>,
    /// Those that are stored.
    pub fields: Vec<Field>,
    pub computed: Vec<Field>,
}

pub struct Field {
    pub attributes: Vec<Attribute>,
    pub vis: Visibility,
    pub ident: Ident,
    pub name: String,
    pub description: String,
    pub ty: Type,
    pub options: Options,
    pub transitions: Vec<Transition>,
}

pub struct Transition {
    pub ident: Ident,
    pub options: Options,
}

impl Entity {
    pub fn parse(options: TokenStream, mut item: ItemStruct, mistakes: &mut Mistakes) -> Self {
        let options = Options::parse(options, OPTIONS, mistakes);
        let name = match options.ident("name", mistakes) {
            Some(name) => names::of(&name, "entity", mistakes),
            None => {
                let name = item.ident.unraw().to_string().to_snake_case();
                names::check(&item.ident, "entity", &name, mistakes);
                name
            }
        };
        names::check_rename_all(&item.attrs, mistakes);
        item.attrs.retain(|attribute| !attribute.path().is_ident("serde"));
        let description = Docs::require(&item.attrs, &item.ident, mistakes).description;
        let access = Options::take(&mut item.attrs, "access", ACCESS, mistakes);
        let references = syntax::take_attributes(&mut item.attrs, "reference", mistakes).into_iter();
        let references = references.map(|tokens| Options::parse(tokens, REFERENCE, mistakes)).collect();
        let fields = item.fields.into_iter().filter_map(|field| Field::parse(field, mistakes));
        let (computed, fields) = fields.partition(|field| field.options.has("computed"));
        Self {
            description,
            access,
            references,
            fields,
            computed,
            attributes: item.attrs,
            vis: item.vis,
            ident: item.ident,
            name,
            options,
        }
    }

    /// Whether its table is one that Onefold did not make.
    pub fn is_adopted(&self) -> bool {
        self.options.has("table")
    }

    pub fn keys(&self) -> Vec<&Field> {
        self.fields.iter().filter(|field| field.options.has("key")).collect()
    }

    /// Whether the server makes this field's values. The runtime decides the same from the descriptor.
    pub fn generates(&self, field: &Field) -> bool {
        let is_given = field.options.has("references") || field.is_filled_in();
        let counts_up = !self.is_adopted() && syntax::is_named(&field.ty, &["i16", "i32", "i64"]);
        let is_made = counts_up || syntax::is_named(&field.ty, &["Uuid"]) || field.is_left_to_database();
        field.options.has("key") && self.keys().len() == 1 && !is_given && is_made
    }

    pub fn table(&self) -> String {
        if self.options.has("__builtin") { format!("onefold_{}", self.name) } else { self.name.clone() }
    }

    /// The fields that the runtime adds after the declared ones, in its order.
    pub fn added_fields(&self) -> Vec<(&'static str, &'static str, Type)> {
        if self.is_adopted() {
            let version = ("version", "A digest of the row, which changes whenever that does.", parse_quote!(i64));
            return if self.keys().is_empty() { Vec::new() } else { vec![version] };
        }
        let tenant = ("tenant_id", "The tenant that it belongs to.", parse_quote!(::onefold::Uuid));
        let deleted = ("deleted_at", "When it went to the bin.", parse_quote!(Option<::onefold::Timestamp>));
        let always = [
            ("version", "Starts at 1, and grows with each change.", parse_quote!(i64)),
            ("created_at", "When it was created.", parse_quote!(::onefold::Timestamp)),
            ("updated_at", "When it last changed.", parse_quote!(::onefold::Timestamp)),
        ];
        let (tenant, deleted) =
            (self.options.has("tenant").then_some(tenant), self.options.has("soft_delete").then_some(deleted));
        tenant.into_iter().chain(always).chain(deleted).collect()
    }

    /// The names of all fields, declared and added.
    pub fn field_names(&self) -> Vec<&str> {
        let added = self.added_fields().into_iter().map(|(name, ..)| name);
        self.fields.iter().map(|field| field.name.as_str()).chain(added).collect()
    }
}

impl Field {
    fn parse(mut field: syn::Field, mistakes: &mut Mistakes) -> Option<Self> {
        let ident = field.ident?;
        let name = names::on_wire(&field.attrs, &ident, ident.unraw().to_string(), "field", mistakes);
        for attribute in field.attrs.extract_if(.., |attribute| attribute.path().is_ident("serde")) {
            if names::serde_texts(std::slice::from_ref(&attribute), "rename").is_empty() {
                mistakes.add(
                    attribute,
                    "an entity's field takes only `#[serde(rename = \"…\")]`; see #[field(…)] for the rest",
                );
            }
        }
        let transitions = syntax::take_attributes(&mut field.attrs, "transition", mistakes).into_iter();
        let transitions = transitions.filter_map(|tokens| Transition::parse(tokens, mistakes)).collect();
        Some(Self {
            options: Options::take(&mut field.attrs, "field", FIELD_OPTIONS, mistakes),
            description: Docs::read(&field.attrs, mistakes).description,
            attributes: field.attrs,
            vis: field.vis,
            ty: field.ty,
            ident,
            name,
            transitions,
        })
    }

    /// For a reference: its relation's name, and the entity that it leads to.
    pub fn relation(&self) -> Option<(String, &Expr)> {
        let named = self.options.value("relation").and_then(syntax::as_ident).map(|name| name.unraw().to_string());
        let target = self.options.value("references").filter(|target| matches!(target, Expr::Path(_)))?;
        Some((named.or_else(|| self.name.strip_suffix("_id").map(str::to_owned))?, target))
    }

    pub fn is_nullable(&self) -> bool {
        syntax::inside(&self.ty, "Option").is_some()
    }

    /// The type without its `Option`.
    pub fn value_type(&self) -> &Type {
        syntax::inside(&self.ty, "Option").unwrap_or(&self.ty)
    }

    /// Whether the runtime or the database gives it its value in a create.
    pub fn is_filled_in(&self) -> bool {
        ["set", "numbered", "read_only"].iter().any(|option| self.options.has(option))
    }

    pub fn is_left_to_database(&self) -> bool {
        self.options.value("default").and_then(syntax::as_ident).is_some_and(|value| value == "database")
    }

    /// For a type that may be no field type: the alias through which generated code names it, so that a mistake is
    /// reported once.
    pub fn alias(&self, entity: &Entity) -> Option<Ident> {
        let known =
            ["String", "bool", "i16", "i32", "i64", "f64", "Decimal", "Uuid", "Date", "Timestamp", "Secret", "File"];
        (!syntax::is_named(self.value_type(), &known))
            .then(|| format_ident!("__{}_{}", entity.ident.unraw(), self.ident.unraw()))
    }

    pub fn checked_type(&self, entity: &Entity) -> Type {
        self.alias(entity).map_or_else(|| self.value_type().clone(), |alias| parse_quote!(#alias))
    }

    /// Whether a handler's record may lack it.
    pub fn may_be_hidden(&self) -> bool {
        self.options.has("read") || self.options.has("withheld") || syntax::is_named(self.value_type(), &["Secret"])
    }
}

impl Transition {
    fn parse(tokens: TokenStream, mistakes: &mut Mistakes) -> Option<Self> {
        let split = |input: ParseStream<'_>| Ok((input.parse()?, input.parse::<Token![,]>()?, input.parse()?));
        let Ok((ident, _, rest)) = split.parse2(tokens.clone()) else {
            mistakes.add(tokens, "write `#[transition(close, from = Open | Pending, to = Closed, access = rule)]`");
            return None;
        };
        Some(Self { ident, options: Options::parse(rest, TRANSITION, mistakes) })
    }
}
