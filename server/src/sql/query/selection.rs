//! Which fields and related records a caller asks for.

use super::{
    path::{End, Step},
    view::View,
};
use crate::schema::{Entity, Error, Field, FieldErrors, Result, limits};

#[derive(Clone)]
pub struct Selection {
    pub entity: &'static Entity,
    /// The positions of the fields named; `None` for all.
    fields: Option<Vec<usize>>,
    pub related: Vec<(Step, Selection)>,
}

impl Selection {
    pub fn everything(entity: &'static Entity) -> Self {
        Self { entity, fields: None, related: Vec::new() }
    }

    /// Whether a field goes into the answer. The key always does, so that the record can be named again.
    pub fn shows(&self, field: &Field) -> bool {
        self.entity.key.contains(&field.index) || self.fields.as_ref().is_none_or(|named| named.contains(&field.index))
    }

    /// Whether a field must be fetched: to be shown, or to find related records by.
    pub fn needs(&self, field: &Field) -> bool {
        self.shows(field) || self.related.iter().any(|(step, _)| step.hop.here.index == field.index)
    }

    /// Adds a field, where not all are shown anyway.
    pub fn include(&mut self, field: &Field) {
        self.fields.iter_mut().for_each(|named| named.push(field.index));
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
        self.related.iter().map(|(_, beyond)| 1 + beyond.relations()).sum()
    }
}

impl View<'_> {
    /// A path in `fields` expands its relations too, and shows only the fields named at its end.
    pub fn selection(&self, entity: &'static Entity, fields: &[String], expand: &[String]) -> Result<Selection> {
        let mut selection = Selection { fields: (!fields.is_empty()).then(Vec::new), ..Selection::everything(entity) };
        let mut faults = FieldErrors::default();
        let names = fields.iter().map(|name| ("fields", name)).chain(expand.iter().map(|name| ("expand", name)));
        for (argument, name) in names {
            match faults.keep(argument, self.resolve(entity, name, 0)) {
                Some((steps, End::Relation(last))) => drop(selection.descend(steps.into_iter().chain([*last]))),
                Some((_, End::Field(field, _))) if argument == "expand" => {
                    let relations: Vec<_> = self.steps(entity).iter().map(|step| step.hop.name).collect();
                    faults.add(
                        argument,
                        format!("`{}` is a field. The relations are: {}.", field.name, relations.join(", ")),
                    );
                }
                Some((steps, End::Field(field, _))) => {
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
                    selection.descend(steps).include(field);
                }
                None => {}
            }
            if selection.relations() > limits::TERMS {
                return Err(Error::field(
                    argument,
                    format!("At most {} relations can be expanded at once.", limits::TERMS),
                ));
            }
        }
        faults.finish().map(|()| selection)
    }
}
