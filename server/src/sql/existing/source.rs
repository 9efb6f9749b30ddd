//! Writes reflected entities as Rust, with a file for each table and each enum.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
};

use heck::{ToSnakeCase, ToUpperCamelCase};

use super::{
    catalog::{Catalog, CatalogColumn},
    names::{KEYWORDS, Taken, is_among, snake},
};
use crate::schema::{Entity, Field, Form, Kind, OnDelete, Reference, Source};

/// The types that a file of declarations has in scope.
const IN_SCOPE: &str = "Action App Box Bytes Clone Copy Cx Date Debug Decimal Default Err Error File Filter From Hooks Instance Interval \
    Into Json LocalTimestamp None Numeric Ok Option Result Run Secret Self Send Sized Some State String Sync Time Timestamp Unrounded User Uuid Vec Write";

/// A file below `spec/`.
pub struct SourceFile {
    pub module: &'static str,
    pub name: &'static str,
    pub text: String,
}

pub fn identifier(name: &str) -> String {
    if is_among(KEYWORDS, name) { format!("r#{name}") } else { name.into() }
}

/// Where a struct or an enum is declared.
#[derive(Clone)]
struct Item {
    path: String,
    ident: String,
}

struct Writer<'a> {
    catalog: &'a Catalog,
    /// By the entity's name, or the enum's type in SQL.
    items: BTreeMap<String, Item>,
    idents: BTreeSet<String>,
    file_names: Taken,
    files: Vec<SourceFile>,
    /// What the file at hand must import.
    imports: BTreeSet<String>,
}

impl Catalog {
    /// An enum's file is given again where an earlier entity has that enum too.
    pub fn source_of(&self, entities: &[Entity], known: &[Entity]) -> Vec<SourceFile> {
        let file_names =
            Taken::of(entities.iter().chain(known).map(|entity| entity.name).chain(["mod", "self", "super", "crate"]));
        let (items, idents, files, imports) = Default::default();
        let mut writer = Writer { catalog: self, items, idents, file_names, files, imports };
        for entity in known {
            let Some((path, ident)) = entity.declared_as.split_once("::").and_then(|(_, path)| path.rsplit_once("::"))
            else {
                continue;
            };
            writer.idents.insert(ident.into());
            writer.items.insert(entity.name.into(), Item { path: format!("crate::{path}"), ident: ident.into() });
        }
        entities.iter().for_each(|entity| _ = writer.declare(entity.name, entity.module, entity.name));
        entities.iter().for_each(|entity| writer.entity(entity));
        writer.files
    }
}

fn attribute(name: &str, options: &[String], indent: &str) -> String {
    let line = format!("{indent}#[{name}({})]\n", options.join(", "));
    match line.len() {
        _ if options.is_empty() => String::new(),
        ..=120 => line,
        _ => format!("{indent}#[{name}(\n{indent}    {}\n{indent})]\n", options.join(&format!(",\n{indent}    "))),
    }
}

fn variants(values: &[&str]) -> Vec<String> {
    let mut taken = BTreeSet::from(["Self".to_owned()]);
    let variant = |value: &&str| {
        let plain = snake(value, "value").to_upper_camel_case();
        let numbered = (2..).map(|number: u32| format!("{plain}{number}"));
        [plain.clone()].into_iter().chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
    };
    values.iter().map(variant).collect()
}

impl Writer<'_> {
    fn declare(&mut self, key: &str, module: &str, name: &str) -> Item {
        let mut ident = name.to_upper_camel_case();
        // The macro also makes `NewFilm` and `FilmPatch`.
        let family = |ident: &str| [ident.to_owned(), format!("New{ident}"), format!("{ident}Patch")];
        while is_among(IN_SCOPE, &ident) || family(&ident).iter().any(|name| self.idents.contains(name)) {
            ident += "Record";
        }
        self.idents.extend(family(&ident));
        let item = Item { path: format!("crate::{module}::{}", identifier(name)), ident };
        self.items.insert(key.into(), item.clone());
        item
    }

    fn import(&mut self, key: &str) -> String {
        let Some(Item { path, ident }) = self.items.get(key) else { return String::new() };
        self.imports.insert(format!("{path}::{ident}"));
        ident.clone()
    }

    fn enumeration(&mut self, module: &'static str, column: &CatalogColumn, values: &[&str]) -> String {
        let key = format!("enum {} {values:?}", column.base);
        if !self.items.contains_key(&key) {
            let own = snake(&column.base, "kind");
            let name = self.file_names.take(&[own.clone(), format!("{own}_kind")]);
            let mut text = format!(
                "use onefold::prelude::*;\n\n#[enumeration]\npub enum {} {{\n",
                self.declare(&key, module, name).ident
            );
            for (value, variant) in values.iter().zip(variants(values)) {
                let is_plain = variant.to_snake_case() == *value && value.len() <= 40;
                text += &attribute("value", &Vec::from_iter((!is_plain).then(|| format!("text = {value:?}"))), "    ");
                _ = writeln!(text, "    {variant},");
            }
            self.files.push(SourceFile { module, name, text: text + "}\n" });
        }
        self.import(&key)
    }

    fn rust_type(&mut self, module: &'static str, column: &CatalogColumn, kind: &Kind) -> String {
        let own = match (kind, column.natural().1) {
            (Kind::List(item), _) => return format!("Vec<{}>", self.rust_type(module, column, item)),
            (Kind::Enum(values), _) => return self.enumeration(module, column, values),
            (Kind::Decimal(places), _) => return format!("Decimal<{places}>"),
            (Kind::Text, Form::Bytes) => "Bytes",
            (Kind::Text, Form::Span) if column.base == "time" => "Time",
            (Kind::Text, Form::Span) => "Interval",
            (Kind::Numeric, _) => "Numeric",
            (Kind::LocalTimestamp, _) => "LocalTimestamp",
            (Kind::Text, _) => return "String".into(),
            (Kind::Bool | Kind::I16 | Kind::I32 | Kind::I64 | Kind::F64, _) => return kind.name().into(),
            _ => return kind.name().to_upper_camel_case(),
        };
        self.imports.insert(format!("onefold::existing::{own}"));
        own.into()
    }

    /// The options that say how a reference is followed back, and what a delete does.
    fn far_side(reference: &Reference) -> impl Iterator<Item = String> {
        let on_delete = match reference.on_delete {
            OnDelete::Restrict => None,
            OnDelete::Cascade => Some("cascade"),
            OnDelete::SetNull => Some("set_null"),
            OnDelete::Database => Some("database"),
        };
        let inverse = reference.inverse.map(|name| format!("inverse = {}", identifier(name)));
        inverse.into_iter().chain(on_delete.map(|what| format!("on_delete = {what}")))
    }

    fn field(&mut self, entity: &Entity, field: &Field, column: &CatalogColumn) -> String {
        let ty = self.rust_type(entity.module, column, &field.kind);
        let default = field.fixed_default().map(|default| match (&field.kind, default.as_str()) {
            (Kind::Enum(values), Some(value)) => {
                format!(
                    "{ty}::{}",
                    variants(values)[values.iter().position(|known| *known == value).unwrap_or_default()]
                )
            }
            (_, Some(text)) => format!("{text:?}"),
            (_, None) => default.to_string(),
        });
        let flag = |name: &str, is_set: bool| is_set.then(|| name.to_owned());
        let options = [
            flag("key", entity.key.contains(&field.index)),
            (field.column.name != field.name).then(|| format!("column = {:?}", field.column.name)),
            flag("read_only", field.source == Source::Database),
            default.or(flag("database", field.is_left_to_database)).map(|default| format!("default = {default}")),
            field.limits.max_len.map(|most| format!("len = ..={most}")),
            flag("unique", entity.uniques.contains(&vec![field.index])),
            flag("label", field.label),
            flag("search", field.search),
        ];
        let mut options: Vec<_> = options.into_iter().flatten().collect();
        if let Some(reference) = &field.reference {
            options.push(format!("references = {}", self.import(reference.target)));
            let is_usual = field.name.strip_suffix("_id") == Some(reference.relation);
            options.extend((!is_usual).then(|| format!("relation = {}", identifier(reference.relation))));
            options.extend(Self::far_side(reference));
        }
        let comment =
            if field.description.is_empty() { String::new() } else { format!("    /// {}\n", field.description) };
        let ty = if field.nullable { format!("Option<{ty}>") } else { ty };
        format!("{comment}{}    pub {}: {ty},\n", attribute("field", &options, "    "), identifier(field.name))
    }

    fn entity(&mut self, entity: &Entity) {
        let (Some(table), Some(own)) = (self.catalog.table_of(entity), self.items.get(entity.name).cloned()) else {
            return;
        };
        let list =
            |set: &[usize]| set.iter().map(|at| identifier(entity.fields[*at].name)).collect::<Vec<_>>().join(", ");
        let mut options = vec![format!("table = {:?}", entity.mapping.table)];
        options.extend(entity.mapping.schema.map(|schema| format!("schema = {schema:?}")));
        options
            .extend((own.ident.to_snake_case() != entity.name).then(|| format!("name = {}", identifier(entity.name))));
        options.extend(entity.mapping.is_read_only.then(|| "read_only".into()));
        options.extend(entity.uniques.iter().filter(|set| set.len() > 1).map(|set| format!("unique({})", list(set))));
        let mut text = format!("/// {}\n{}", entity.description, attribute("entity", &options, ""));
        for wide in &entity.references {
            let keys: Vec<_> = wide.keys.iter().map(|name| identifier(name)).collect();
            let mut options = vec![
                format!("relation = {}", identifier(wide.reference.relation)),
                format!("to = {}", self.import(wide.reference.target)),
                format!("fields({})", list(&wide.fields)),
            ];
            options.extend((!keys.is_empty()).then(|| format!("keys({})", keys.join(", "))));
            options.extend(Self::far_side(&wide.reference));
            text += &attribute("reference", &options, "");
        }
        _ = writeln!(text, "pub struct {} {{", own.ident);
        for (field, column) in entity.data_fields().filter_map(|field| Some((field, table.column(field.column.name)?)))
        {
            text += &self.field(entity, field, column);
        }
        let mut imports = std::mem::take(&mut self.imports);
        imports.remove(&format!("{}::{}", own.path, own.ident));
        imports.insert("onefold::prelude::*".into());
        let block = |start| {
            imports
                .iter()
                .filter(|path| path.starts_with(start))
                .map(|path| format!("use {path};\n"))
                .collect::<String>()
        };
        let blocks: Vec<_> =
            [block("onefold"), block("crate"), text + "}\n"].into_iter().filter(|block| !block.is_empty()).collect();
        self.files.push(SourceFile { module: entity.module, name: entity.name, text: blocks.join("\n") });
    }
}
