//! Which fields and related records a caller asks for.

use serde_json::Value as Json;

use super::{
    cond::Cond,
    order::Order,
    path::{End, Step},
    select::Select,
    view::View,
};
use crate::{
    schema::{
        Entity, Error, Field, FieldErrors, Hop, Kind, Object, Result, excerpt, limits, split_names, unwrap_string,
    },
    sql::{Term, expression::parser::is_expression},
};

#[derive(Clone)]
pub struct Selection {
    pub entity: &'static Entity,
    /// The positions of the fields named; `None` for all.
    fields: Option<Vec<usize>>,
    /// Computed fields and expressions, each under the name that it shows by.
    pub terms: Vec<(String, Term)>,
    pub related: Vec<(Step, Selection)>,
    /// For a relation to many: which of each record's related ones show.
    pub window: Option<Window>,
}

#[derive(Clone)]
pub struct Window {
    pub cond: Cond,
    pub order: Order,
    pub limit: usize,
}

impl Selection {
    pub fn everything(entity: &'static Entity) -> Self {
        Self { entity, fields: None, terms: Vec::new(), related: Vec::new(), window: None }
    }

    /// What it works out, for its records and their related ones.
    pub fn all_terms(&self) -> Vec<Term> {
        let mut all: Vec<_> = self.terms.iter().map(|(_, term)| term.clone()).collect();
        all.extend(self.window.iter().flat_map(|window| window.order.terms().cloned()));
        all.extend(self.related.iter().flat_map(|(_, related)| related.all_terms()));
        all
    }

    /// The conditions on its related records.
    pub fn all_filters(&self) -> Cond {
        let own = self.window.iter().map(|window| window.cond.clone());
        Cond::all(own.chain(self.related.iter().map(|(_, related)| related.all_filters())))
    }

    /// Whether a field goes into the answer. The key always does, so that the record can be named again.
    pub fn shows(&self, field: &Field) -> bool {
        self.entity.key.contains(&field.index) || self.fields.as_ref().is_none_or(|named| named.contains(&field.index))
    }

    /// Whether a field must be fetched: to be shown, or to find related records by.
    pub fn needs(&self, field: &Field) -> bool {
        self.shows(field)
            || self.related.iter().any(|(step, _)| step.hop.pairs().any(|(here, _)| here.index == field.index))
    }

    /// Adds a field, where not all are shown anyway.
    pub fn include(&mut self, field: &Field) {
        self.fields.iter_mut().for_each(|named| named.push(field.index));
    }

    /// The statement for the records that pass `cond`. With `reached_by`, the fields at its far end come too.
    pub fn select(&self, view: &View<'_>, cond: Cond, reached_by: Option<Hop>) -> Select {
        let wanted = |field: &Field| {
            self.needs(field)
                || reached_by.into_iter().flat_map(Hop::pairs).any(|(_, there)| there.index == field.index)
        };
        let mut select = Select::visible(view, self.entity, wanted, cond);
        select.terms = self.terms.iter().map(|(_, term)| term.clone()).collect();
        select
    }

    fn add_term(&mut self, name: &str, term: Term) {
        if self.terms.iter().all(|(known, _)| known != name) {
            self.terms.push((name.to_owned(), term));
        }
    }

    fn descend(&mut self, steps: impl IntoIterator<Item = Step>) -> &mut Selection {
        steps.into_iter().fold(self, |selection, step| {
            let known = selection.related.iter().position(|(taken, _)| taken.hop.name == step.hop.name);
            let at = known.unwrap_or_else(|| {
                let beyond = Selection::everything(step.hop.target);
                selection.related.push((step, beyond));
                selection.related.len() - 1
            });
            &mut selection.related[at].1
        })
    }

    fn relations(&self) -> usize {
        self.terms.len() + self.related.iter().map(|(_, beyond)| 1 + beyond.relations()).sum::<usize>()
    }
}

impl View<'_> {
    /// A path in `fields` expands its relations too, and shows only the fields named at its end.
    pub fn selection(
        &self,
        entity: &'static Entity,
        fields: &[String],
        expand: &[String],
        related: Option<&Object>,
    ) -> Result<Selection> {
        let mut selection = Selection { fields: (!fields.is_empty()).then(Vec::new), ..Selection::everything(entity) };
        let mut faults = FieldErrors::default();
        let names = fields.iter().map(|name| ("fields", name)).chain(expand.iter().map(|name| ("expand", name)));
        for (argument, name) in names {
            let resolved = match is_expression(name) {
                true => self.term(entity, name, 0).map(|term| (Vec::new(), End::Computed(term))),
                false => self.resolve(entity, name, 0),
            };
            match faults.keep(argument, resolved) {
                Some((steps, End::Computed(term))) if argument == "expand" => {
                    selection.descend(steps).add_term(last_name(name), term)
                }
                Some((steps, End::Relation(last))) => drop(selection.descend(steps.into_iter().chain([*last]))),
                Some((_, End::Field(field, _))) if argument == "expand" => {
                    let relations: Vec<_> = self.steps(entity).iter().map(|step| step.hop.name).collect();
                    faults.add(
                        argument,
                        format!(
                            "`{}` is a field. The relations are: {}.",
                            field.name,
                            if relations.is_empty() { "none".into() } else { relations.join(", ") }
                        ),
                    );
                }
                Some((steps, end)) => {
                    // The records on the way show only their keys, unless they are asked for in their own right.
                    for taken in 1..=steps.len() {
                        let prefix = name.split('.').take(taken).collect::<Vec<_>>().join(".");
                        let on_the_way = taken < steps.len();
                        let is_expanded =
                            expand.iter().any(|path| format!("{path}.").starts_with(&format!("{prefix}.")));
                        if !(on_the_way && is_expanded) {
                            selection.descend(steps[..taken].to_vec()).fields.get_or_insert_default();
                        }
                    }
                    match end {
                        End::Field(field, _) => selection.descend(steps).include(field),
                        End::Computed(term) => selection.descend(steps).add_term(last_name(name), term),
                        End::Relation(_) => {}
                    }
                }
                None => {}
            }
            if selection.relations() > limits::TERMS {
                return Err(Error::field(
                    argument,
                    format!("At most {} relations and computed values can be asked for at once.", limits::TERMS),
                ));
            }
        }
        for (name, given) in related.into_iter().flatten() {
            let place = format!("related.{}", excerpt(name));
            let (steps, last) = match self.resolve(entity, name, 0) {
                Ok((steps, End::Relation(last))) if last.hop.many => (steps, *last),
                other => {
                    return Err(Error::field(
                        place,
                        other.err().unwrap_or_else(|| "Must be a relation to many.".into()),
                    ));
                }
            };
            let window = self.window(last.hop.target, &place, given)?;
            selection.descend(steps.into_iter().chain([last])).window = Some(window);
            if selection.relations() > limits::TERMS {
                return Err(Error::field(
                    "related",
                    format!("At most {} relations can be expanded at once.", limits::TERMS),
                ));
            }
        }
        faults.finish().map(|()| selection)
    }

    fn window(&self, entity: &'static Entity, place: &str, given: &Json) -> Result<Window> {
        let (given, most) = (unwrap_string(given), limits::EXPANDED_PER_RECORD);
        let is_known =
            |members: &&Object| members.keys().all(|name| ["filter", "sort", "limit"].contains(&name.as_str()));
        let example = r#"Must be like {"filter": {…}, "sort": ["-created_at"], "limit": 3}, with any of those three."#;
        let given = given.as_object().filter(is_known).ok_or_else(|| Error::field(place, example))?;
        let given = |name| given.get(name).filter(|value| !value.is_null());
        let limit =
            given("limit").map_or(Some(most), |limit| usize::try_from(Kind::I32.parse(limit).ok()?.as_int()?).ok());
        let limit = limit
            .filter(|limit| (1..=most).contains(limit))
            .ok_or_else(|| Error::field(format!("{place}.limit"), format!("Must be from 1 to {most}.")))?;
        let sort: Vec<String> = match given("sort").map(unwrap_string).as_deref() {
            Some(Json::String(joined)) => split_names(joined).map(str::to_owned).collect(),
            Some(list) => serde_json::from_value(list.clone()).map_err(|_| Error::field(place, example))?,
            None => Vec::new(),
        };
        let cond = self.filter_at(entity, given("filter"), &format!("{place}.filter"), None)?.cond;
        Ok(Window { cond, order: self.order(entity, &sort).map_err(|error| error.under(place))?, limit })
    }
}

/// What a computed value shows by, in the record that has it.
fn last_name(text: &str) -> &str {
    if is_expression(text) { text } else { text.rsplit('.').next().unwrap_or(text) }
}
