//! Turns the cells of a row into the data of a write, and shows a file's first rows as they are read.

use std::rc::Rc;

use serde_json::{Map, Value as Json, json};

use super::{
    cells::{Fault, Reading},
    columns::{Column, Role, Target},
    names,
    source::{Cell, Row, Source, asking_for},
    table::{is_index, no_header},
};
use crate::schema::{Error, FieldErrors, Result, excerpt};

/// The rows that a sample has.
const SAMPLED: usize = 5;

#[derive(Default)]
pub struct Values {
    pub data: Map<String, Json>,
    /// The references that are given by a name, and have yet to be looked up.
    pub named: Vec<(Target, String)>,
}

/// A row's number, and its values or what is wrong with its cells.
pub type Parsed = (u64, Result<Values>);

/// Refuses the headings that are wrong, and notes those that are left out.
pub fn check_columns<'a>(source: &Source, columns: impl Iterator<Item = &'a Rc<Column>> + Clone) -> Result<()> {
    if !source.is_json()
        && columns.clone().all(|column| column.target().is_none())
        && source.options.map.iter().flatten().next().is_none()
    {
        return Err(no_header(source));
    }
    let mut faults = FieldErrors::default();
    for Column { heading, role, .. } in columns.map(Rc::as_ref) {
        match role {
            Role::Wrong(why) => faults.add(if source.is_json() { excerpt(heading) } else { "header".into() }, why),
            Role::LeftOut(Some(why)) => {
                source.note(format!("the column {} {why}, and was left out.", excerpt(heading)))
            }
            Role::LeftOut(None) => source.note(format!("the column {} was left out.", excerpt(heading))),
            Role::Fills(_) | Role::Unnamed => {}
        }
    }
    faults.finish().map_err(|error| asking_for("map", error))
}

pub struct Parser<'a> {
    source: &'a Source,
    reading: Reading<'a>,
    /// One of the columns that were checked last. Rows with the same headings share theirs.
    checked: Option<Rc<Column>>,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, reading: Reading::new(source), checked: None }
    }

    /// A blank cell is null where that is allowed, and is otherwise left to the field's default. A blank key that
    /// the server makes is kept as null: in an upsert it marks a new record.
    pub fn parse(&mut self, Row { number, cells }: Row) -> Result<Parsed> {
        let (source, first) = (self.source, cells.first().map(|(column, _)| column.clone()));
        if first.as_ref().map(Rc::as_ptr) != self.checked.as_ref().map(Rc::as_ptr) {
            let place = |error| if source.is_json() { source.locate(error, number) } else { error };
            check_columns(source, cells.iter().map(|(column, _)| column)).map_err(place)?;
            if cells.first().is_some_and(|(column, cell)| is_index(0, column, cell)) {
                source.note("the first column only numbers the rows, and was left out.");
            }
            self.checked = first;
        }
        let (mut values, mut faults) = (Values::default(), FieldErrors::default());
        let with_ids = cells.iter().filter(|(_, cell)| !cell.is_blank() && !matches!(cell, Cell::Json(Json::Null)));
        let with_ids = with_ids
            .filter_map(|(column, _)| column.target().filter(|target| target.lookup.is_some() && !target.is_by_name()));
        let with_ids: Vec<_> = with_ids.map(|target| target.field.name).collect();
        for (at, (column, cell)) in cells.into_iter().enumerate() {
            let Some(target @ Target { field, .. }) = column.target() else {
                if matches!(column.role, Role::Unnamed) && !cell.is_blank() && !is_index(at, &column, &cell) {
                    let why = format!(
                        "Column {0} has a value, and no name. Name it, or set the option skip to #{0}.",
                        at + 1
                    );
                    return Err(asking_for("map", source.locate(Error::invalid(why), number)));
                }
                continue;
            };
            let is_expanded = matches!(cell, Cell::Json(Json::Object(_)));
            let cell = match (cell, target.lookup) {
                // A relation that was expanded.
                (Cell::Json(Json::Object(mut record)), Some((hop, _))) if !with_ids.contains(&field.name) => {
                    Cell::Json(record.shift_remove(hop.there.name).unwrap_or(record.into()))
                }
                _ if target.is_by_name() && with_ids.contains(&field.name) => {
                    source.note(format!(
                        "the column {} counts only where {} is blank.",
                        excerpt(&column.heading),
                        field.name
                    ));
                    continue;
                }
                (cell, _) => cell,
            };
            if let Some(name) = names::name_in(&self.reading, target, &cell).filter(|_| !is_expanded) {
                values.named.push((target, name));
                continue;
            }
            let is_generated = source.entity.generated_key().is_some_and(|key| key.name == field.name);
            match self.reading.value(field, cell) {
                Ok(value) => {
                    let is_null = (field.nullable && !field.is_secret()) || is_generated;
                    let value = value
                        .or(is_null.then_some(Json::Null))
                        .filter(|value| !value.is_null() || !values.data.contains_key(field.name));
                    values.data.extend(value.map(|value| (field.name.to_owned(), value)));
                }
                Err(Fault::Own(why)) => faults.add(field.name, why),
                Err(Fault::Undecided(option, why)) => {
                    return Err(asking_for(option, source.locate(Error::field(field.name, why), number)));
                }
            }
        }
        Ok((number, faults.finish().map(|()| values)))
    }
}

/// The file's columns with the field of each, and its first rows. A cell that cannot be read stands as it is spelled.
pub fn sample(source: &Source) -> Json {
    let (reading, mut columns, mut rows) = (Reading::new(source), Vec::<Rc<Column>>::new(), Vec::new());
    // The import has said what is wrong with the file.
    drop(source.scan(&mut |row| {
        let mut texts = vec![String::new(); columns.len()];
        for (place, (column, cell)) in row.cells.into_iter().enumerate() {
            let known = columns.iter().position(|known| known.heading == column.heading);
            let at = if source.is_json() { known.unwrap_or(columns.len()) } else { place };
            let text = match column.target() {
                Some(target) if target.field.is_secret() => "•••".into(),
                Some(target) if names::name_in(&reading, target, &cell).is_none() => {
                    match reading.value(target.field, cell.clone()) {
                        Ok(None | Some(Json::Null)) => String::new(),
                        Ok(Some(value)) => {
                            let kind = &target.field.kind;
                            kind.parse(&value).map_or_else(|_| cell.spelling(), |value| kind.to_text(&value))
                        }
                        Err(_) => cell.spelling(),
                    }
                }
                _ => cell.spelling(),
            };
            columns.extend((at == columns.len()).then_some(column));
            texts.resize(columns.len(), String::new());
            texts[at] = excerpt(&text);
        }
        rows.push(json!({"row": row.number, "cells": texts}));
        if rows.len() < SAMPLED { Ok(()) } else { Err(Error::invalid("The sample is full.")) }
    }));
    let describe = |column: &Rc<Column>| json!({"heading": column.heading, "field": column.name, "unknown": matches!(column.role, Role::Wrong(_))});
    json!({"columns": columns.iter().map(describe).collect::<Json>(), "rows": rows, "fields": source.vocabulary.choices()})
}
