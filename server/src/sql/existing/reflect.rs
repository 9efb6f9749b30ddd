//! Makes entities of a database's tables, as their author would have declared them.

use super::{
    catalog::{Catalog, CatalogColumn, CatalogTable, ForeignKey},
    names::{self, Taken, is_among, plural, snake},
};
use crate::schema::{
    Entity, Error, Field, Form, Format, Kind, Mapping, OnDelete, Reference, Result, Rule, Rules, Source, WideReference,
    spelling,
};

/// As the macros allow.
const DESCRIPTION_CHARS: usize = 420;
const SEARCHED_FIELDS: usize = 8;
const RESERVED_ENTITIES: &str = "user tenant membership invitation run self super crate mod";
const RESERVED_FIELDS: &str = "version and or not tableoid xmin xmax cmin cmax ctid self super crate";
const RESERVED_MODULES: &str = "system tenancy runs main lib build generated migrations roles onefold std core app";

/// Which tables to take.
#[derive(Clone, Default)]
pub struct TableChoice {
    pub schemas: Vec<String>,
    pub only: Vec<String>,
    pub except: Vec<String>,
}

#[derive(Default)]
pub struct Reflection {
    pub entities: Vec<Entity>,
    /// What was left out or hidden.
    pub notices: Vec<String>,
}

/// A table is named as the database or as callers spell it, with or without its schema.
fn answers_to(table: &CatalogTable, given: &str) -> bool {
    let own = [table.name.clone(), snake(&table.name, "table")];
    own.iter().any(|name| name == given || format!("{}.{name}", table.schema) == given)
}

/// One line that is safe in a comment.
fn described(comment: Option<&str>) -> Option<String> {
    let is_shown = |c: &char| !c.is_control() && !matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let line = comment?.split_whitespace().collect::<Vec<_>>().join(" ").replace("```", "`").replace("~~~", "~");
    let line: String = line.chars().filter(is_shown).take(DESCRIPTION_CHARS).collect();
    Some(line.trim().to_owned()).filter(|line| !line.is_empty())
}

fn is_hidden(table: &CatalogTable, column: &CatalogColumn) -> bool {
    let name = snake(&column.name, "column");
    let may_hold = match column.natural().1 {
        Form::Text | Form::LooseText | Form::Bytes | Form::Uuid | Form::Json | Form::Array(_) | Form::Other => true,
        Form::Integer => name.rsplit('_').next().is_some_and(|last| is_among("pin otp cvv cvc", last)),
        _ => false,
    };
    column.is_hidden.unwrap_or(may_hold && names::is_credential(&snake(&table.name, "table"), &name))
}

impl Catalog {
    /// Takes the operator's word for whether a column, given as `table.column`, holds a credential.
    pub fn mark_hidden(&mut self, given: &str, is_hidden: bool) -> Result<()> {
        let (table, name) = given.rsplit_once('.').unwrap_or_default();
        let columns =
            self.tables.iter_mut().filter(|each| answers_to(each, table)).flat_map(|table| &mut table.columns);
        let named = columns.filter(|column| column.name == name || snake(&column.name, "column") == name);
        match named.map(|column| column.is_hidden = Some(is_hidden)).count() {
            0 => Err(Error::invalid(format!("There is no column `{given}`. Name it as table.column."))),
            _ => Ok(()),
        }
    }

    pub fn choose(&self, choice: &TableChoice) -> Result<Vec<&CatalogTable>> {
        let schemas: std::collections::BTreeSet<_> = self.tables.iter().map(|table| table.schema.as_str()).collect();
        if let Some(unknown) = choice.schemas.iter().find(|schema| !schemas.contains(schema.as_str())) {
            return Err(Error::invalid(format!(
                "--schema: {}",
                spelling::unknown("schema", unknown, &Vec::from_iter(schemas))
            )));
        }
        if let Some(unknown) = choice
            .only
            .iter()
            .chain(&choice.except)
            .find(|name| !self.tables.iter().any(|table| answers_to(table, name)))
        {
            let names: Vec<_> = self.tables.iter().map(|table| table.name.as_str()).collect();
            return Err(Error::invalid(spelling::unknown("table", unknown, &names)));
        }
        let is_in = |names: &[String], table| names.iter().any(|name| answers_to(table, name));
        let chosen = self.tables.iter().filter(|table| {
            (choice.schemas.is_empty() || choice.schemas.contains(&table.schema))
                && (choice.only.is_empty() || is_in(&choice.only, table))
                && !is_in(&choice.except, table)
        });
        Ok(chosen.collect())
    }

    /// `known` are the entities that the application has. The new ones may refer to them, and take none of their names.
    pub fn reflect(&self, mut tables: Vec<&CatalogTable>, known: &[Entity], is_read_only: bool) -> Reflection {
        let mut made = Reflection::default();
        made.notices.extend(
            self.broken.iter().map(|(name, why)| format!("{name} is left out, since it cannot be read: {why}.")),
        );
        tables.retain(|table| !table.columns.is_empty());
        for table in tables.extract_if(.., |table| !table.may_read()) {
            made.notices.push(format!(
                "{} is left out. To serve it: {}",
                self.title(table),
                self.grant("SELECT", table)
            ));
        }
        // Of two that would have one name, the one that is spelled so keeps it.
        tables.sort_by_key(|table| (table.schema != self.usual_schema(), snake(&table.name, "table") != table.name));
        let mut taken = Taken::of(RESERVED_ENTITIES.split(' ').chain(known.iter().map(|entity| entity.name)));
        for table in &tables {
            let mut own = snake(&table.name, "table");
            if ["onefold_", "sqlite_", "pg_"].iter().any(|start| own.starts_with(start)) {
                own.insert_str(0, "app_");
            }
            let is_usual = table.schema == self.usual_schema();
            let fuller = match (is_usual, is_among(RESERVED_ENTITIES, &own)) {
                (false, _) => format!("{}_{own}", snake(&table.schema, "schema")),
                (true, true) => format!("app_{own}"),
                (true, false) => own.clone(),
            };
            let is_shared =
                !is_usual && tables.iter().any(|other| other.schema != table.schema && other.name == table.name);
            let name = taken.take(&[own, fuller][usize::from(is_shared)..]);
            made.entities.push(self.entity(name, table, is_read_only));
            let hidden =
                table.columns.iter().filter(|column| self.is_secret(table, column)).map(|column| column.name.as_str());
            let hidden = Some(hidden.collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty());
            made.notices.extend(
                hidden.map(|names| format!("Hidden, as likely credentials: {names} of {}.", self.title(table))),
            );
        }
        let mut all: Vec<_> = made.entities.drain(..).chain(known.iter().cloned()).collect();
        let mut members: Vec<_> = all.iter().map(members).collect();
        for (at, table) in tables.iter().enumerate() {
            for key in &table.references {
                let is_served = |far: &&CatalogTable| {
                    all.iter().any(|entity| self.table_of(entity).is_some_and(|own| std::ptr::eq(own, *far)))
                };
                let far = self.table(&key.schema, &key.table).filter(is_served);
                if let (None, Some(far)) = (self.refer(&mut all, &mut members, (at, table), key), far) {
                    made.notices.push(format!(
                        "No relation leads from {} to {} by {}: the columns differ in type, or are hidden.",
                        self.title(table),
                        self.title(far),
                        key.columns.join(", ")
                    ));
                }
            }
        }
        made.entities = all.into_iter().take(tables.len()).map(Entity::completed).collect();
        made
    }

    /// A column that refers to a credential holds it too.
    fn is_secret(&self, table: &CatalogTable, column: &CatalogColumn) -> bool {
        let far = |key: &ForeignKey| {
            let at = key.columns.iter().position(|name| *name == column.name)?;
            let far = self.table(&key.schema, &key.table)?;
            Some(is_hidden(far, far.column(key.to.get(at)?)?))
        };
        column
            .is_hidden
            .unwrap_or_else(|| is_hidden(table, column) || table.references.iter().any(|key| far(key) == Some(true)))
    }

    pub fn module_of(&self, table: &CatalogTable) -> String {
        let name = snake(if table.schema == self.usual_schema() { &self.database } else { &table.schema }, "tables");
        if is_among(RESERVED_MODULES, &name) || is_among(names::KEYWORDS, &name) {
            format!("{name}_tables")
        } else {
            name
        }
    }

    fn entity(&self, name: &'static str, table: &CatalogTable, is_read_only: bool) -> Entity {
        let columns: Vec<_> = table.columns.iter().filter(|column| column.may_read).collect();
        let positions = |set: &[String]| {
            let position = |name: &String| {
                columns.iter().position(|column| column.name == *name && !self.is_secret(table, column))
            };
            set.iter().map(position).collect::<Option<Vec<_>>>()
        };
        let mut uniques: Vec<_> = table.uniques().into_iter().filter_map(positions).collect();
        let key = uniques
            .iter()
            .position(|set| !table.is_view && set.iter().all(|at| !columns[*at].nullable && !columns[*at].is_mixed()));
        let mut key = key.map(|at| uniques.remove(at)).unwrap_or_default();
        // A struct has its key's fields in its own order.
        key.sort_unstable();

        let (mut taken, mut fields) = (Taken::of(RESERVED_FIELDS.split(' ')), Vec::new());
        for (at, column) in columns.iter().enumerate() {
            let own = snake(&column.name, "column");
            let choice = if is_among(RESERVED_FIELDS, &own) { format!("{name}_{own}") } else { own };
            fields.push(Field { index: at, ..self.field(taken.take(&[choice]), table, column, key.contains(&at)) });
        }
        uniques.retain(|set| set.iter().all(|at| fields[*at].kind.is_scalar()));
        uniques.sort_by_key(|set| (set.len() > 1, set.clone()));
        uniques.dedup();
        mark_texts(name, table, &mut fields);

        let sort = if table.is_view { "view" } else { "table" };
        let description = described(table.comment.as_deref())
            .or_else(|| described(Some(&format!("The {sort} {}.", self.title(table)))));
        let schema = (table.schema != self.usual_schema()).then(|| &*table.schema.clone().leak());
        let rule = Rule::admin_only;
        Entity {
            mapping: Mapping::adopted(schema, table.name.clone().leak(), is_read_only || key.is_empty()),
            description: description.unwrap_or_default().leak(),
            module: self.module_of(table).leak(),
            fields,
            key,
            uniques,
            ..Entity::new(name, Rules { read: rule(), create: rule(), update: rule(), delete: rule(), restore: rule() })
        }
    }

    fn field(&self, name: &'static str, table: &CatalogTable, column: &CatalogColumn, is_key: bool) -> Field {
        let (natural, form) = column.natural();
        let kind = match natural {
            _ if self.is_secret(table, column) => Kind::Secret,
            Kind::F64 | Kind::List(_) | Kind::Json(_) if is_key => Kind::Text,
            natural => natural,
        };
        let mut field = Field::new(name, kind);
        (field.column.name, field.nullable) = (column.name.clone().leak(), column.nullable);
        field.description = described(column.comment.as_deref()).unwrap_or_default().leak();
        let is_filled = column.has_default() || (!is_key && table.fills(column));
        // A type that is known only by its text is written only where no row could be made without it.
        let is_opaque =
            form == Form::Other && column.cast.is_some() && !field.is_secret() && (column.nullable || is_filled);
        if column.is_generated || (!is_key && (column.is_identity || is_opaque)) {
            field.source = Source::Database;
        } else if let Some(value) = column.literal_default(&field.kind) {
            let default = field.kind.to_json(&value);
            field.default = Some(Box::leak(Box::new(move || default.clone())));
        } else {
            field.is_left_to_database = is_filled;
        }
        field.limits.max_len = column.most_characters().filter(|_| !table.is_view);
        field.limits.format = match form {
            _ if field.is_secret() => None,
            Form::Bytes => Some(Format::Base64),
            Form::Span if column.base == "time" => Some(Format::Time),
            _ => None,
        };
        field
    }

    /// Declares a foreign key as a reference, if both its ends are served and alike.
    fn refer(
        &self,
        all: &mut [Entity],
        members: &mut [Taken],
        (at, table): (usize, &CatalogTable),
        key: &ForeignKey,
    ) -> Option<()> {
        let is_target = |entity: &Entity| {
            self.table_of(entity).is_some_and(|far| far.schema == key.schema && far.name == key.table)
        };
        let far = all.iter().position(is_target)?;
        let (source, target) = (&all[at], &all[far]);
        let [own, keys] = [(source, &key.columns), (target, &key.to)].map(|(entity, columns)| {
            let position = |name: &String| {
                entity.fields.iter().position(|field| field.column.name == name && field.kind.is_scalar())
            };
            columns.iter().map(position).collect::<Option<Vec<_>>>()
        });
        let (own, keys) = own.zip(keys).filter(|(own, keys)| own.len() == keys.len())?;
        own.iter()
            .zip(&keys)
            .all(|(own, far)| source.fields[*own].kind.is_like(&target.fields[*far].kind))
            .then_some(())?;

        let last = &source.fields[*own.last()?];
        let stem = last.name.strip_suffix("_id").filter(|_| own.len() == 1).map(str::to_owned);
        let is_only = at != far
            && table.references.iter().filter(|other| other.schema == key.schema && other.table == key.table).count()
                == 1;
        let plain = stem.into_iter().chain(is_only.then(|| names::singular(target.name)));
        let relation = members[at]
            .take(&plain.chain([format!("{}_{}", last.name, names::singular(target.name))]).collect::<Vec<_>>());
        let is_one = source
            .uniques
            .iter()
            .chain([&source.key])
            .any(|set| !set.is_empty() && set.iter().all(|at| own.contains(at)));
        let many = if is_one { source.name.into() } else { plural(source.name) };
        let fuller = format!("{many}_by_{}", last.name.strip_suffix("_id").unwrap_or(last.name));
        let inverse =
            members[far].take(&[many, fuller][usize::from(!is_only && relation != names::singular(target.name))..]);
        let may_clear = own.iter().all(|at| source.fields[*at].nullable);
        let on_delete = match key.on_delete.as_str() {
            "RESTRICT" | "NO ACTION" => OnDelete::Restrict,
            "CASCADE" if !source.key.is_empty() && table.lacks.is_empty() => OnDelete::Cascade,
            "SET NULL" if !source.key.is_empty() && table.lacks.is_empty() && may_clear => OnDelete::SetNull,
            _ => OnDelete::Database,
        };
        let reference = Reference { target: target.name, relation, inverse: Some(inverse), on_delete };
        let is_to_key = keys == target.key;
        if is_to_key && own.len() == 1 && last.reference.is_none() {
            all[at].fields[own[0]].reference = Some(reference);
        } else {
            let keys = keys.iter().filter(|_| !is_to_key).map(|at| target.fields[*at].name).collect();
            all[at].references.push(WideReference { fields: own, keys, reference });
        }
        Some(())
    }
}

/// The names that a new relation of an entity cannot have.
fn members(entity: &Entity) -> Taken {
    let fields = entity.fields.iter().chain(&entity.computed).flat_map(Field::names);
    Taken::of(
        fields.chain(entity.relations.iter().filter_map(|relation| relation.name)).chain(RESERVED_FIELDS.split(' ')),
    )
}

/// Picks the labels, and the fields that a search looks in.
fn mark_texts(entity: &str, table: &CatalogTable, fields: &mut [Field]) {
    let is_text = |field: &Field| {
        let form = table.column(field.column.name).map(|column| column.natural().1);
        matches!((&field.kind, form), (Kind::Text, Some(Form::Text | Form::LooseText)))
    };
    let mut texts: Vec<_> = fields.iter_mut().filter(|field| is_text(field)).collect();
    let singular = &names::singular(entity);
    let own = format!("{singular}_name");
    let choices: [&[&str]; 13] = [
        &["name"],
        &["first_name", "last_name"],
        &["firstname", "lastname"],
        &["title"],
        &[&own],
        &[singular],
        &["full_name"],
        &["display_name"],
        &["company_name"],
        &["label"],
        &["subject"],
        &["username"],
        &["email"],
    ];
    let label =
        choices.into_iter().find(|names| names.iter().all(|name| texts.iter().any(|field| field.name == *name)));
    texts.iter_mut().for_each(|field| field.label = label.is_some_and(|names| names.contains(&field.name)));
    texts.sort_by_key(|field| !field.label);
    texts.into_iter().take(SEARCHED_FIELDS).for_each(|field| field.search = true);
}
