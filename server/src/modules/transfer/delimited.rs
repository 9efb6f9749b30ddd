//! Reads CSV and TSV. The separator is the one with which a row names the most fields.

use std::io::Read;

use csv::{ByteRecord, Reader, ReaderBuilder, StringRecord};

use super::{
    options::Format,
    quotes::Checked,
    source::{Cell, Meter, Sink, Source, unreadable},
    table::{HEADER_WITHIN_ROWS, Table, find_header},
};
use crate::schema::{Error, Result};

const SEPARATORS: [u8; 4] = *b",;\t|";
const HEADER_WITHIN_BYTES: u64 = 1 << 20;
/// A last row of our own. The reader takes an unclosed quote to run to the end, and so to swallow this too.
const END: &str = "\n\0end\n";

fn rows(text: impl Read, separator: u8) -> Reader<impl Read> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

pub fn scan(source: &Source, each: Sink<'_>) -> Result<()> {
    let mut start = Vec::new();
    source.text(&Meter::default())?.take(HEADER_WITHIN_BYTES).read_to_end(&mut start).map_err(unreadable)?;
    if start.iter().take(20).filter(|byte| **byte == 0).count() > 3 {
        return Err(Error::invalid(
            "It looks like UTF-16 without a byte order mark. Set the option encoding to utf-16le or utf-16be.",
        ));
    } else if matches!(start.trim_ascii_start(), [b'{', b'"', ..] | [b'[', b'{' | b'\r' | b'\n', ..]) {
        return Err(Error::invalid("It looks like JSON. Set the option format to json or jsonl."));
    }
    let separators = (source.format == Format::Tsv).then_some(b'\t').into_iter().chain(SEPARATORS);
    let candidates = separators.flat_map(|separator| {
        let rows = rows(start.as_slice(), separator).into_byte_records().take(HEADER_WITHIN_ROWS).flatten().enumerate();
        rows.map(move |(at, row)| {
            let cells: Vec<String> = StringRecord::from_byte_record_lossy(row).iter().map(Into::into).collect();
            let is_spaced =
                cells.len() > 1 && !cells[0].starts_with(' ') && cells[1..].iter().all(|cell| cell.starts_with(' '));
            ((separator, at, is_spaced), cells)
        })
    });
    let ((separator, above, is_spaced), headings) = find_header(source, candidates)?;
    let title =
        rows(start.as_slice(), separator).into_byte_records().take(above).flatten().find_map(|row| {
            row.iter().map(String::from_utf8_lossy).find(|cell| !cell.trim().is_empty()).map(String::from)
        });
    let mut table = Table::new(source, headings, title.as_deref(), each)?;
    let width = table.columns().len();
    source.separator.get_or_init(|| separator);

    let (meter, is_converted) = (Meter::default(), source.encoding()? != encoding_rs::UTF_8);
    let has_crlf = start.iter().find(|byte| b"\r\n".contains(byte)) == Some(&b'\r');
    let text = Checked::new(source.text(&meter)?, separator, is_spaced)
        .chain(if has_crlf { b"\r".as_slice() } else { &[] })
        .chain(END.as_bytes());
    let (mut rows, mut row, mut line) = (rows(text, separator), ByteRecord::new(), above as u64 + 1);
    rows.byte_records().take(above + 1).try_for_each(|row| row.map(drop)).map_err(unreadable)?;
    while rows.read_byte_record(&mut row).map_err(unreadable)? {
        source.end_of_row(&meter);
        // The reader's own position for a row is before the blank lines above it, so the count goes back from its
        // end. There it has passed an LF, but of a CRLF only the CR.
        let breaks_within = row.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
        let is_closed = !row.as_slice().ends_with(END.as_bytes());
        let after = rows.position().line() - breaks_within - u64::from(is_closed && !has_crlf);
        line = after.max(line + 1);
        if row.as_slice() == END.trim().as_bytes() {
            continue;
        } else if !is_closed {
            return Err(Error::invalid(format!("Line {line} has a quote that is never closed.")));
        }
        // Of the cells beyond the header only the first that is not blank matters, however many there are.
        let stray = row.iter().skip(width).find(|cell| !cell.trim_ascii().is_empty());
        let cells =
            row.iter().take(width).chain(stray).map(|cell| str::from_utf8(cell).map(|text| Cell::Text(text.into())));
        let cells = cells.collect::<Result<_, _>>().map_err(|_| source.miscoded(line))?;
        if is_converted && String::from_utf8_lossy(row.as_slice()).contains(char::REPLACEMENT_CHARACTER) {
            return Err(source.miscoded(line));
        }
        table.take(line, cells, row.len())?;
    }
    table.finish()
}
