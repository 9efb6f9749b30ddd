//! What each column of a file is for, by its heading and the options `map` and `skip`.

use std::{
    collections::{BTreeSet, HashSet},
    rc::Rc,
    sync::{Mutex, PoisonError},
};

use super::{options::ImportOptions, source::plain};
use crate::{
    schema::{Action, Entity, Field, Hop, spelling},
    sql::View,
};

/// How the cells of a reference name its record.
#[derive(Clone, Copy)]
pub enum By {
    /// By its id, and by a name where a cell cannot be an id.
    Id,
    /// By its label, a unique field or its id.
    Name,
    Field(&'static Field),
}

/// The field that a column fills.
#[derive(Clone, Copy)]
pub struct Target {
    pub field: &'static Field,
    /// Set for a reference to records that the importer may read.
    pub lookup: Option<(Hop, By)>,
}

impl Target {
    pub fn is_by_name(self) -> bool {
        matches!(self.lookup, Some((_, By::Name | By::Field(_))))
    }
}

#[derive(Clone)]
pub enum Role {
    Fills(Target),
    /// With the reason, unless the importer has asked for it.
    LeftOut(Option<String>),
    Unnamed,
    /// With the sentence for the importer.
    Wrong(String),
}

pub struct Column {
    /// As the file spells it, or else its place, as in `#3`.
    pub heading: String,
    pub role: Role,
    /// The name that the option `map` would take for its role.
    pub name: Option<String>,
}

impl Column {
    pub fn target(&self) -> Option<Target> {
        if let Role::Fills(target) = self.role { Some(target) } else { None }
    }
}

/// The names that an importer may give to the columns of one entity.
pub struct Vocabulary {
    entity: &'static Entity,
    names: Vec<(String, Target)>,
    relations: Vec<&'static str>,
    /// Each heading that an option speaks of, with the name that it gets, if any.
    renamed: Vec<(String, Option<String>)>,
    used: Mutex<BTreeSet<String>>,
}

impl Vocabulary {
    pub fn new(view: &View<'_>, entity: &'static Entity, options: &ImportOptions) -> Self {
        let fields: Vec<_> = view.known_fields(entity).into_iter().chain(view.computed_fields(entity)).collect();
        let hops: Vec<Hop> = view.steps(entity).into_iter().map(|step| step.hop).collect();
        let is_named = |hop: &&Hop| !hop.many && hop.is_by_id() && view.may(hop.target, Action::Read);
        let hop_of = |field: &Field| hops.iter().filter(is_named).find(|hop| hop.here.name == field.name).copied();
        let mut names = Vec::new();
        for field in fields.iter().copied() {
            let target = Target { field, lookup: hop_of(field).map(|hop| (hop, By::Id)) };
            names.extend(field.names().map(|name| (name.to_owned(), target)));
        }
        for (field, hop) in fields.iter().filter_map(|field| Some((*field, hop_of(field)?))) {
            let by = |by| Target { field, lookup: Some((hop, by)) };
            names.push((hop.name.to_owned(), by(By::Name)));
            let telling = view.readable_fields(hop.target).into_iter().filter(|there| tells_apart(hop.target, there));
            names.extend(telling.map(|there| (format!("{}.{}", hop.name, there.name), by(By::Field(there)))));
        }
        let skipped = options.skip.as_deref().unwrap_or_default().iter().map(|heading| (heading.clone(), None));
        let mapped = options.map.iter().flatten().map(|(heading, name)| (heading.clone(), Some(name.clone())));
        let relations = hops.iter().map(|hop| hop.name).collect();
        Self { entity, names, relations, renamed: skipped.chain(mapped).collect(), used: Mutex::default() }
    }

    /// What a column can be mapped to, but for the fields that the server keeps.
    pub fn choices(&self) -> Vec<&str> {
        let is_data = |target: &Target| self.entity.data_fields().any(|field| field.name == target.field.name);
        self.names.iter().filter(|(_, target)| is_data(target)).map(|(name, _)| name.as_str()).collect()
    }

    fn named(&self, given: &str) -> Option<&(String, Target)> {
        self.names.iter().find(|(name, _)| name == given).or_else(|| {
            let given = plain(given);
            self.names.iter().find(|(name, _)| plain(name) == given)
        })
    }

    fn option_for(&self, heading: &str) -> Option<&(String, Option<String>)> {
        self.renamed.iter().find(|(given, _)| given.trim() == heading).or_else(|| {
            let heading = Some(plain(heading)).filter(|heading| !heading.is_empty())?;
            self.renamed.iter().find(|(given, _)| !given.starts_with('#') && plain(given) == heading)
        })
    }

    /// Whether a text would do as a heading.
    pub fn knows(&self, heading: &str) -> bool {
        self.named(heading).is_some() || self.option_for(heading.trim()).is_some()
    }

    /// The headings in `map` and `skip` that some column has had.
    pub fn used(&self) -> BTreeSet<String> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn column(&self, heading: &str, at: usize, what: &str) -> Column {
        let place = format!("#{}", at + 1);
        let option = self.renamed.iter().find(|(given, _)| *given == place).or_else(|| self.option_for(heading));
        self.used.lock().unwrap_or_else(PoisonError::into_inner).extend(option.map(|(given, _)| given.clone()));
        let is_path = |name: &str| name.split_once('.').is_some_and(|(first, _)| self.relations.contains(&first));
        // pandas and R's readr write these for a heading that was blank.
        let is_unnamed = ["", "#", "...1"].contains(&heading) || heading.starts_with("Unnamed: ");
        let given = option.map_or(Some(heading), |(_, name)| name.as_deref());
        let found = given.filter(|name| option.is_some() || !is_path(name)).and_then(|name| self.named(name));
        let role = match (given, found) {
            (None, _) => Role::LeftOut(None),
            (_, Some((_, target))) => Role::Fills(*target),
            (Some(name), _) if option.is_some() => Role::Wrong(spelling::unknown("field", name, &self.choices())),
            _ if is_unnamed => Role::Unnamed,
            _ if is_path(heading) && self.names.iter().any(|(name, _)| name == heading) => Role::LeftOut(Some(
                format!("belongs to related records, which it names only if the option map gives it to {heading}"),
            )),
            _ if is_path(heading) || self.relations.contains(&heading) => {
                Role::LeftOut(Some("belongs to related records".into()))
            }
            _ => Role::Wrong(format!(
                "{} The option map gives a column to a field, and skip leaves it out.",
                spelling::unknown(what, heading, &self.choices())
            )),
        };
        let name = found.map(|(name, _)| name.clone());
        Column { heading: if heading.is_empty() { place } else { heading.to_owned() }, role, name }
    }

    /// `what` is the word for a column in this format. A reference may have one column for ids and one for names.
    pub fn columns<'a>(&self, headings: impl Iterator<Item = &'a str>, what: &str) -> Vec<Rc<Column>> {
        let mut columns: Vec<_> = headings.enumerate().map(|(at, each)| self.column(each.trim(), at, what)).collect();
        let mut filled = HashSet::new();
        for (at, column) in columns.iter_mut().enumerate() {
            if let Some(target) =
                column.target().filter(|target| !filled.insert((target.field.name, target.is_by_name())))
            {
                let why = format!(
                    "Two {what}s are named {}. Leave one out with the option skip, as #{}.",
                    target.field.name,
                    at + 1
                );
                (column.role, column.name) = (Role::Wrong(why), None);
            }
        }
        columns.into_iter().map(Rc::new).collect()
    }
}

/// Whether people would name a record by this field.
pub fn tells_apart(entity: &Entity, field: &Field) -> bool {
    field.kind.is_scalar() && (field.label || entity.uniques.contains(&vec![field.index]))
}
