//! Reads the sheets of an xls workbook, from Excel 97 on.
//!
//! The library holds the whole workbook in memory, and gives no number formats. So the records are gone through first,
//! for the memory that they would take and for the formats. [MS-XLS] has their layout.

use std::{
    collections::HashMap,
    io::{BufReader, Read},
};

use calamine::{Data, DataRef, Reader, Xls, XlsError, XlsOptions};

use super::{
    sheet::{Line, Lines, Workbook, cell, look, worksheets},
    size::too_large,
};
use crate::{
    modules::transfer::{
        input::Input,
        source::{Look, Source, unreadable},
    },
    schema::{Error, Result, limits},
};

const FORMULA: usize = 0x06;
const END: usize = 0x0A;
const CONTINUE: usize = 0x3C;
const SHEET: usize = 0x85;
const SMALL_NUMBERS: usize = 0xBD;
const STYLE: usize = 0xE0;
const TEXTS: usize = 0xFC;
const SHARED_TEXT: usize = 0xFD;
const NUMBER: usize = 0x203;
const SMALL_NUMBER: usize = 0x27E;
const FORMAT: usize = 0x41E;
const BEGIN: usize = 0x809;

const HELD_BYTES: usize = limits::WORKBOOK_HELD_BYTES as usize;

/// The number in `size` bytes from `at`, or 0 beyond the end.
fn number(bytes: &[u8], at: usize, size: usize) -> usize {
    bytes.get(at..at + size).unwrap_or_default().iter().rev().fold(0, |high, low| high << 8 | usize::from(*low))
}

/// The kind and the content of each record of the part that starts here.
fn records(mut rest: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut depth = 0;
    std::iter::from_fn(move || {
        let (kind, (content, after)) = (number(rest, 0, 2), rest.get(4..)?.split_at_checked(number(rest, 2, 2))?);
        depth += i32::from(kind == BEGIN) - i32::from(kind == END);
        rest = if kind == END && depth <= 0 { &[] } else { after };
        Some((kind, content))
    })
}

/// The characters in each shared text. One may go on in the next record, which then says anew how wide they are.
fn text_lengths<'a>(mut parts: impl Iterator<Item = &'a [u8]>) -> Vec<usize> {
    let (mut rest, mut lengths) = (parts.next().and_then(|first| first.get(8..)).unwrap_or_default(), Vec::new());
    while let Some(head) = Some(rest).filter(|rest| !rest.is_empty()).or_else(|| parts.next()) {
        let (mut left, mut flags) = (number(head, 0, 2), number(head, 2, 1));
        let (runs, phonetics) = (flags >> 2 & 2, flags & 4);
        let mut trailing = 4 * number(head, 3, runs) + number(head, 3 + runs, phonetics);
        lengths.push(left);
        rest = head.get(3 + runs + phonetics..).unwrap_or_default();
        while let Some(over) = left.checked_sub(rest.len() >> (flags & 1)).filter(|over| *over > 0)
            && let Some(next) = parts.next()
        {
            (left, flags, rest) = (over, number(next, 0, 1), next.get(1..).unwrap_or_default());
        }
        trailing += left << (flags & 1);
        while trailing > rest.len()
            && let Some(next) = parts.next()
        {
            (trailing, rest) = (trailing - rest.len(), next);
        }
        rest = rest.get(trailing..).unwrap_or_default();
    }
    lengths
}

/// For each sheet, by row and column: the numbers that are not shown plainly.
type Looks = Vec<HashMap<(usize, usize), Look>>;

fn survey(stream: &[u8]) -> Result<Looks> {
    let of_kind = |wanted| records(stream).filter(move |(kind, _)| *kind == wanted).map(|(_, content)| content);
    let texts = records(stream).skip_while(|(kind, _)| *kind != TEXTS).enumerate();
    let lengths =
        text_lengths(texts.take_while(|(at, (kind, _))| *at == 0 || *kind == CONTINUE).map(|(_, (_, it))| it));
    let code = |content: &[u8]| -> String {
        let letters = content.get(5..).unwrap_or_default().chunks(1 + (number(content, 4, 1) & 1));
        letters.filter_map(|bytes| char::from_u32(number(bytes, 0, bytes.len()) as u32)).collect()
    };
    let formats: HashMap<_, _> = of_kind(FORMAT).map(|content| (number(content, 0, 2), look(&code(content)))).collect();
    let built_in = |id: usize| look(ssfmt::format_code_from_id(id as u32).unwrap_or_default());
    let styles = of_kind(STYLE).take(1 << 16).map(|content| number(content, 2, 2));
    let styles: Vec<_> = styles.map(|id| formats.get(&id).cloned().unwrap_or_else(|| built_in(id))).collect();
    let (mut sheets, mut weight) = (Looks::new(), 0);
    for start in of_kind(SHEET).map(|content| number(content, 0, 4)) {
        let mut looks = HashMap::new();
        for (kind, content) in records(stream.get(start..).unwrap_or_default()) {
            let numbers = match kind {
                NUMBER | SMALL_NUMBER | FORMULA => 1,
                SMALL_NUMBERS => content.len().saturating_sub(6) / 6,
                _ => 0,
            };
            for at in 0..numbers {
                let look = styles.get(number(content, 4 + 6 * at, 2)).filter(|look| !matches!(look, Look::Plain));
                looks.extend(look.map(|look| ((number(content, 0, 2), number(content, 2, 2) + at), look.clone())));
            }
            let text = lengths.get(number(content, 6, 4)).filter(|_| kind == SHARED_TEXT);
            weight += 4 + content.len() + 32 * numbers + text.copied().unwrap_or_default();
            if weight > HELD_BYTES || sheets.len() > limits::SHEETS {
                return Err(too_large());
            }
        }
        sheets.push(looks);
    }
    Ok(sheets)
}

pub struct Book {
    book: Xls<BufReader<Input>>,
    looks: Looks,
}

impl Book {
    pub fn open(source: &Source) -> Result<Self> {
        let file = || BufReader::new(source.input.clone());
        if source.input.size().map_err(unreadable)? > limits::WORKBOOK_HELD_BYTES {
            return Err(too_large());
        }
        let locked = || {
            Error::invalid("It is protected by a password, or is no workbook of Excel 97 or later. Save it as xlsx.")
        };
        let (mut parts, mut stream) = (cfb::CompoundFile::open(file()).map_err(unreadable)?, Vec::new());
        let part = parts.open_stream("Workbook").map_err(|_| locked())?;
        part.take(limits::WORKBOOK_HELD_BYTES).read_to_end(&mut stream).map_err(unreadable)?;
        let (looks, mut options) = (survey(&stream)?, XlsOptions::default());
        options.max_cells = HELD_BYTES / size_of::<Data>();
        let book = Xls::new_with_options(file(), options).map_err(|error| match error {
            XlsError::Password => locked(),
            XlsError::CellLimitExceeded { .. } => too_large(),
            error => unreadable(error),
        });
        Ok(Self { book: book?, looks })
    }
}

impl Workbook for Book {
    fn sheets(&mut self) -> Result<Vec<String>> {
        Ok(worksheets(self.book.sheets_metadata()))
    }

    fn counts_from_1904(&self) -> bool {
        self.book.has_1904_epoch()
    }

    fn read(&mut self, source: &Source, sheet: &str, each: Lines<'_>) -> Result<()> {
        let looks = self.book.sheet_names().iter().position(|name| name == sheet).and_then(|at| self.looks.get(at));
        let range = self.book.worksheet_range(sheet).map_err(unreadable)?;
        let mut merged = self.book.merge_cells_by_sheet_name(sheet).map_err(unreadable)?;
        let (top, left) = range.start().unwrap_or_default();
        for (values, row) in range.rows().zip(top as usize..) {
            let mut line = Line::new(row as u64 + 1);
            line.merged = std::mem::take(&mut merged);
            for (value, column) in values.iter().zip(left as usize..) {
                let value = match value.clone() {
                    Data::Empty => continue,
                    Data::Int(number) => DataRef::Int(number),
                    Data::Float(number) => DataRef::Float(number),
                    Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::String(text),
                    Data::Bool(flag) => DataRef::Bool(flag),
                    Data::DateTime(time) => DataRef::DateTime(time),
                    Data::Error(error) => DataRef::Error(error),
                };
                let shown = || looks.and_then(|looks| looks.get(&(row, column))).cloned().unwrap_or(Look::Plain);
                line.put(column, cell(value, shown))?;
            }
            source.advance(row as u64, range.height() as u64);
            if each(line)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}
