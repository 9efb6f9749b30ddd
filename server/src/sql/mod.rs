//! Rules, filters and migrations as statements. Nothing here does I/O.

mod arguments;
mod codec;
mod derived;
mod dialect;
mod existing;
mod expression;
mod migration;
mod query;
mod row_write;
mod search;
mod table;

pub use arguments::{parse_filter, parse_selection};
pub use codec::{Columns, bind, read_value};
pub use derived::DerivedIndex;
pub use dialect::{Dialect, Match, quoted};
pub use existing::{
    binding::Differences,
    catalog::{ATTACHED, Catalog, CatalogColumn, CatalogIndex, CatalogTable, CatalogTrigger, Classes, ForeignKey},
    names::plural,
    reflect::{Reflection, TableChoice},
    source::identifier,
    statements as existing_row,
};
pub use expression::{aggregate::GroupRequest, measure::Function, term::Term};
pub use migration::{
    Migration, STORAGE_FORMAT, plan::Plan, script::DATA_STEPS, shapes::Shapes, snapshot::Schema, step::MigrationStep,
};
pub use query::{
    advice::index_advice,
    binder::Change,
    cond::Cond,
    filter::{EqualText, Filter},
    order::{Carried, Order, Position},
    path::Step,
    select::{Cost, Row, Select},
    selection::Selection,
    sql::Sql,
    typed_filter::{ColumnTree, FieldTest, FilterTree, Link},
    view::{Authority, View},
};
pub use row_write::{RowWrite, WriteKind};
pub use search::{
    ranking::WordCounts,
    request::{Search, SearchMatch},
    tables::WordTable,
};
pub(crate) use table::table;
pub use table::{Assignment, Col, Lookup, Mutation, Projection, Table, lookup};
