//! Reads the sheets of an OpenDocument workbook, a row at a time.
//!
//! The library for the other formats would spell out every repeated cell in memory, and gives neither what a cell
//! shows nor which are merged.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader, Read, Take},
    ops::ControlFlow,
    rc::Rc,
};

use calamine::Dimensions;
use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use quick_xml::{
    XmlVersion,
    escape::resolve_predefined_entity,
    events::{BytesStart, Event},
};

use super::{
    sheet::{Archive, COLUMNS, Line, Lines, Workbook},
    size::too_large,
};
use crate::{
    modules::transfer::source::{Cell, Look, Source, unreadable},
    schema::{Error, Result, limits},
};

pub const CONTENT: &str = "content.xml";
/// The rows that a sheet can have.
const ROWS: u64 = 1 << 24;

pub struct Book(pub Archive);

/// The elements of the content, of which each row may take only so many bytes.
struct Content<R> {
    xml: quick_xml::Reader<Take<R>>,
    buffer: Vec<u8>,
    /// The bytes of the rows so far, with each repeat counted.
    size: u64,
    depth: usize,
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(element.try_get_attribute(name).ok()??.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
}

fn count(element: &BytesStart<'_>, name: &str) -> u32 {
    attribute(element, name).and_then(|count| count.parse().ok()).unwrap_or(1).max(1)
}

impl<R: BufRead> Content<R> {
    fn next(&mut self) -> Result<Event<'static>> {
        self.buffer.clear();
        let event = self.xml.read_event_into(&mut self.buffer).map(Event::into_owned);
        self.depth = match &event {
            Ok(Event::Start(_)) => self.depth + 1,
            Ok(Event::End(_)) => self.depth.saturating_sub(1),
            _ => self.depth,
        };
        if self.xml.get_ref().limit() == 0 || self.depth > 100 {
            return Err(too_large());
        }
        match event.map_err(unreadable)? {
            Event::Eof if self.depth > 0 => Err(unreadable("it breaks off")),
            event => Ok(event),
        }
    }

    /// Counts what was read since the last call as so many rows.
    fn account(&mut self, times: u64) -> Result<()> {
        self.size += (limits::IMPORT_ROW_BYTES - self.xml.get_ref().limit()) * times;
        self.xml.get_mut().set_limit(limits::IMPORT_ROW_BYTES);
        if self.size > limits::IMPORT_BYTES { Err(too_large()) } else { Ok(()) }
    }

    /// The paragraphs of the cell that has just started, without its comments and pictures.
    fn text(&mut self) -> Result<String> {
        let (depth, mut text, mut paragraphs, mut is_paragraph) = (self.depth, String::new(), 0, false);
        while self.depth >= depth {
            match self.next()? {
                Event::Start(element) if self.depth == depth + 1 => {
                    is_paragraph = element.name().as_ref() == "text:p";
                    text.extend((is_paragraph && paragraphs > 0).then_some('\n'));
                    paragraphs += usize::from(is_paragraph);
                }
                _ if !is_paragraph || self.depth <= depth => {}
                Event::Start(element) => match element.name().as_ref() {
                    "text:s" => text.extend(std::iter::repeat_n(' ', count(&element, "text:c").min(1 << 15) as usize)),
                    "text:tab" => text.push('\t'),
                    "text:line-break" => text.push('\n'),
                    _ => {}
                },
                Event::Text(piece) => text += &piece.xml10_content(),
                Event::GeneralRef(name) => {
                    text.extend(name.resolve_char_ref().map_err(unreadable)?);
                    text += resolve_predefined_entity(&name.xml10_content()).unwrap_or_default();
                }
                _ => {}
            }
            if text.len() as u64 > limits::IMPORT_ROW_BYTES {
                return Err(too_large());
            }
        }
        Ok(text)
    }

    fn cell(&mut self, element: &BytesStart<'_>) -> Result<Cell> {
        let (text, given) = (self.text()?, |name| attribute(element, name));
        let kind = given("calcext:value-type").or(given("office:value-type")).unwrap_or_default();
        Ok(match kind.as_str() {
            "error" => Cell::Broken(format!("Holds the error {} of a formula.", crate::schema::excerpt(&text))),
            "float" | "currency" | "percentage"
                if let Some(number) = given("office:value").and_then(|it| it.parse().ok()) =>
            {
                // A narrow column shows a long number in short.
                let is_whole = !text.is_empty() && !text.contains("E+") && !text.starts_with("##");
                Cell::Number(
                    number,
                    if is_whole { Look::Formatted(Rc::new(move |_| Some(text.clone()))) } else { Look::Plain },
                )
            }
            "date" if let Some(date) = given("office:date-value") => {
                let day = || date.parse::<NaiveDate>().map(|day| day.and_time(NaiveTime::MIN));
                date.parse::<NaiveDateTime>().or_else(|_| day()).map_or_else(|_| Cell::Text(date.clone()), Cell::Time)
            }
            "boolean" => Cell::Text(given("office:boolean-value").unwrap_or(text)),
            "" if text.is_empty() && given("table:formula").is_some() => {
                Cell::Broken("Holds a formula that was never calculated. Open the workbook, and save it.".into())
            }
            _ => Cell::Text(given("office:string-value").filter(|value| !value.is_empty()).unwrap_or(text)),
        })
    }

    /// The row that has just started.
    fn line(&mut self, number: u64) -> Result<Line> {
        let (depth, mut line, mut column) = (self.depth, Line::new(number), 0_u32);
        while self.depth >= depth {
            let Event::Start(element) = self.next()? else { continue };
            let (cell, repeats) = (self.cell(&element)?, count(&element, "table:number-columns-repeated"));
            let spans =
                ["table:number-rows-spanned", "table:number-columns-spanned"].map(|name| count(&element, name) - 1);
            let is_covered = element.name().as_ref() == "table:covered-table-cell";
            if !is_covered && !matches!(&cell, Cell::Text(text) if text.is_empty()) {
                for at in (column..column.saturating_add(repeats)).take(COLUMNS + 1) {
                    line.put(at as usize, cell.clone())?;
                    let start = (number as u32 - 1, at);
                    let end = (start.0.saturating_add(spans[0]), at.saturating_add(spans[1]));
                    line.merged.extend((end != start).then_some(Dimensions { start, end }));
                }
            }
            column = column.saturating_add(repeats);
        }
        Ok(line)
    }
}

impl Book {
    /// Hands over the name of each visible sheet, and then each of its rows that has something, with its repeats.
    fn walk(&mut self, each: &mut impl FnMut(&str, Option<(Line, u64)>) -> Result<ControlFlow<()>>) -> Result<()> {
        let part = self.0.by_name(CONTENT).map_err(unreadable)?;
        let mut xml = quick_xml::Reader::from_reader(BufReader::new(part).take(limits::IMPORT_ROW_BYTES));
        xml.config_mut().expand_empty_elements = true;
        let mut content = Content { xml, buffer: Vec::new(), size: 0, depth: 0 };
        if !content.xml.get_mut().fill_buf().map_err(unreadable)?.trim_ascii_start().starts_with(b"<") {
            return Err(Error::invalid("It is protected by a password. Save it without one."));
        }
        let (mut hidden, mut style, mut sheet, mut number) = (HashSet::new(), None, None, 1);
        loop {
            content.account(1)?;
            let element = match content.next()? {
                Event::Start(element) => element,
                Event::Eof => return Ok(()),
                _ => continue,
            };
            let found = match element.name().as_ref() {
                "style:style" => {
                    style = attribute(&element, "style:name");
                    continue;
                }
                "style:table-properties" if attribute(&element, "table:display").as_deref() == Some("false") => {
                    hidden.extend(style.take().filter(|name| name.len() < 100 && hidden.len() < limits::SHEETS));
                    continue;
                }
                "table:table" => {
                    let is_hidden = attribute(&element, "table:style-name").is_some_and(|name| hidden.contains(&name));
                    (sheet, number) = (attribute(&element, "table:name").filter(|_| !is_hidden), 1);
                    None
                }
                "table:table-row" => {
                    let (line, repeats) =
                        (content.line(number)?, u64::from(count(&element, "table:number-rows-repeated")));
                    number = (number + repeats).min(ROWS);
                    if line.cells.is_empty() {
                        continue;
                    }
                    content.size += line.weight() as u64 * repeats;
                    content.account(repeats)?;
                    Some((line, repeats))
                }
                _ => continue,
            };
            if let Some(sheet) = &sheet
                && each(sheet, found)?.is_break()
            {
                return Ok(());
            }
        }
    }

    /// The names of the sheets, or of those that have rows.
    fn names(&mut self, with_rows: bool) -> Result<Vec<String>> {
        let mut names: Vec<String> = Vec::new();
        self.walk(&mut |sheet, line| {
            let is_new = line.is_some() == with_rows && names.last().is_none_or(|last| last != sheet);
            names.extend(is_new.then(|| sheet.chars().take(200).collect()));
            Ok(if names.len() > limits::SHEETS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(names)
    }
}

impl Workbook for Book {
    fn sheets(&mut self) -> Result<Vec<String>> {
        self.names(false)
    }

    fn filled(&mut self, _: &Source, _: Vec<String>) -> Result<Vec<String>> {
        self.names(true)
    }

    /// Its dates are written out, and a number is counted as Excel does for Windows.
    fn counts_from_1904(&self) -> bool {
        false
    }

    fn read(&mut self, _: &Source, wanted: &str, each: Lines<'_>) -> Result<()> {
        self.walk(&mut |sheet, found| {
            let Some((mut line, repeats)) = found.filter(|_| sheet == wanted) else {
                return Ok(ControlFlow::Continue(()));
            };
            for _ in 0..repeats {
                if each(line.clone())?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                line.number += 1;
                line.merged.clear();
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}
