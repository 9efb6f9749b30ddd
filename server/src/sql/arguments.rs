//! Filters as the generic tools take them.

use serde_json::Value as Json;

use crate::{
    schema::{Entity, Error, Object, Result},
    sql::{Cond, View},
};

pub fn parse_filter(view: &View<'_>, entity: &'static Entity, filter: Option<Object>) -> Result<Cond> {
    view.filter(entity, filter.map(Json::Object).as_ref()).map(|filter| filter.cond)
}

/// The live records that a filter selects for a write. A filter with no condition in it is taken for a mistake.
pub fn parse_selection(view: &View<'_>, entity: &'static Entity, given: Object) -> Result<Cond> {
    match parse_filter(view, entity, Some(given))? {
        cond if cond.is(true) => Err(Error::field("filter", "Selects every record. Give at least one real condition.")),
        cond => Ok(cond.and(Cond::live(entity))),
    }
}
