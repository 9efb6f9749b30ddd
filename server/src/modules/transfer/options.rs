//! What a caller can say about an import. Most files need none of it.

use std::collections::BTreeMap;

use encoding_rs::Encoding;
use onefold_macros::{enumeration, input};

use crate::{
    schema::{Action, Entity, Error, Names, Result, Zone},
    sql::View,
};

#[enumeration]
pub enum Mode {
    Insert,
    Upsert,
}

#[enumeration]
pub enum Format {
    Csv,
    Tsv,
    Jsonl,
    Json,
    Xlsx,
    Xls,
    Ods,
}

#[enumeration]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[enumeration]
pub enum DecimalMark {
    Point,
    Comma,
}

#[enumeration]
pub enum NullWords {
    Null,
    Text,
}

#[input]
#[derive(Default)]
pub struct ImportOptions {
    pub mode: Option<Mode>,
    pub on: Option<Names>,
    pub map: Option<BTreeMap<String, String>>,
    pub skip: Option<Names>,
    pub format: Option<Format>,
    pub encoding: Option<String>,
    pub date_format: Option<DateOrder>,
    pub decimal: Option<DecimalMark>,
    pub time_zone: Option<String>,
    pub null_words: Option<NullWords>,
    pub sheet: Option<String>,
}

impl Format {
    /// A text file of any other name is taken for CSV, whose separator is found by its header.
    pub(super) fn of(name: &str, content_type: &str) -> Result<Self> {
        let ending = name.rsplit_once('.').map(|(_, ending)| ending.to_lowercase()).unwrap_or_default();
        Ok(match (ending.as_str(), content_type) {
            ("numbers" | "xlsb", _) => {
                return Err(Error::invalid(format!("A .{ending} file cannot be read. Save it as xlsx or CSV.")));
            }
            ("csv", _) => Format::Csv,
            ("xls", _) => Format::Xls,
            ("ods", _) => Format::Ods,
            ("tsv", _) | (_, "text/tab-separated-values") => Format::Tsv,
            ("jsonl" | "ndjson", _) | (_, "application/jsonl" | "application/x-ndjson") => Format::Jsonl,
            ("json", _) | (_, "application/json") => Format::Json,
            ("xlsx" | "xlsm", _) | (_, XLSX_TYPE) => Format::Xlsx,
            _ => Format::Csv,
        })
    }
}

impl ImportOptions {
    pub(super) fn is_upsert(&self) -> bool {
        self.mode == Some(Mode::Upsert)
    }

    pub(super) fn encoding(&self) -> Result<Option<&'static Encoding>> {
        let wrong = || Error::field("encoding", "Must be the name of an encoding, such as windows-1252 or shift_jis.");
        let named =
            self.encoding.as_ref().map(|name| Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(wrong));
        named.transpose()
    }

    pub(super) fn zone(&self) -> Result<Option<Zone>> {
        self.time_zone.as_deref().map(Zone::parse).transpose().map_err(|why| Error::field("time_zone", why))
    }

    /// Refuses what can be refused before the file is read, and gives the entity.
    pub fn check(&self, view: &View<'_>, entity: &str) -> Result<&'static Entity> {
        let entity = view.entity(entity)?;
        view.need_scope(Action::Create)?;
        if !(view.may(entity, Action::Create) || (self.is_upsert() && view.may(entity, Action::Update))) {
            return Err(view.refusal(format!("You may not create {} records.", entity.name)));
        } else if self.on.is_some() && !self.is_upsert() {
            return Err(Error::field("on", "Goes only with mode upsert."));
        }
        self.encoding().and(self.zone()).map(|_| entity)
    }
}

pub const XLSX_TYPE: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
