//! Tells a row of totals from a record: it starts with a word such as Total, and has only numbers after that.

use super::{
    columns::{Column, Target},
    numbers,
    source::{Cell, Row, plain},
};
use crate::schema::{Entity, Kind};

const WORDS: &str = "total totals totaux ergebnis grandtotal subtotal sum summe gesamt gesamtsumme gesamtergebnis zwischensumme \
    totalgénéral somme totale totaal eindtotaal totalgeral totalgeneral suma summa totalt ialt razem celkem yhteensä \
    összesen toplam итого всего 合計 合计 总计 総計 합계";

/// The sums of the columns so far, with a point and with a comma as the decimal mark.
pub struct Totals {
    sums: Vec<[f64; 2]>,
    rows: usize,
}

pub fn is_totals_word(cell: &Cell) -> bool {
    let Cell::Text(text) = cell else { return false };
    let is_known = |part: &str| Some(plain(part)).is_some_and(|part| WORDS.split(' ').any(|word| word == part));
    // As in `Grand total` and `Total (EUR)`.
    text.len() < 40
        && text.contains(char::is_alphabetic)
        && (is_known(text) || text.split_whitespace().next().is_some_and(is_known))
}

fn amounts(cell: &Cell) -> Option<[f64; 2]> {
    match cell {
        Cell::Number(number, _) => Some([*number; 2]),
        Cell::Text(text) if let Ok(whole) = text.parse::<i64>() => Some([whole as f64; 2]),
        Cell::Text(text) => {
            let [point, comma] = numbers::readings(text).map(|reading| reading?.parse::<f64>().ok());
            Some([point.or(comma)?, comma.or(point)?])
        }
        _ => None,
    }
}

impl Totals {
    pub fn new(columns: usize) -> Self {
        Self { sums: vec![[0.0; 2]; columns], rows: 0 }
    }

    /// Takes the rows in order. `None` for one that could be either.
    pub fn judge(&mut self, entity: &Entity, row: &Row) -> Option<bool> {
        let verdict = self.verdict(entity, row);
        if verdict != Some(true) {
            self.rows += 1;
            for (sums, (column, cell)) in self.sums.iter_mut().zip(&row.cells) {
                let [point, comma] = is_amount(entity, column).then(|| amounts(cell)).flatten().unwrap_or_default();
                *sums = [sums[0] + point, sums[1] + comma];
            }
        }
        verdict
    }

    fn verdict(&self, entity: &Entity, row: &Row) -> Option<bool> {
        let is_empty =
            |cell: &Cell| cell.is_blank() || matches!(cell, Cell::Text(text) if ["-", "–", "—"].contains(&text.trim()));
        let mut filled = row.cells.iter().zip(&self.sums).filter(|((_, cell), _)| !is_empty(cell));
        let Some(((first, label), _)) = filled.next().filter(|((_, cell), _)| is_totals_word(cell)) else {
            return Some(false);
        };
        let rest = filled.map(|((column, cell), sums)| Some((is_amount(entity, column), amounts(cell)?, sums)));
        let Some(rest) = rest.collect::<Option<Vec<_>>>() else { return Some(false) };
        let can_be_value = first.target().is_none_or(|target| {
            target.lookup.is_some()
                || matches!(target.field.kind, Kind::Text | Kind::Secret | Kind::Enum(_) | Kind::List(_))
        });
        let lacks_required = row.cells.iter().any(|(column, cell)| {
            is_empty(cell) && column.target().is_some_and(|target| entity.requires(target.field))
        });
        let is_sum = |(is_amount, amounts, sums): &(bool, [f64; 2], &[f64; 2])| {
            *is_amount && (0..2).any(|at| (amounts[at] - sums[at]).abs() < 0.0051)
        };
        let has_sums = self.rows > 1 && !rest.is_empty() && rest.iter().all(is_sum);
        let is_bare_word = WORDS.split(' ').any(|word| word == plain(&label.spelling()));
        if !can_be_value || has_sums || (lacks_required && !rest.is_empty()) {
            return Some(true);
        }
        (!is_bare_word || row.cells.len() == 1 || first.target().is_none()).then_some(false)
    }
}

/// An id is a number that nobody adds up.
fn is_amount(entity: &Entity, column: &Column) -> bool {
    column.target().is_none_or(|Target { field, .. }| {
        field.kind.is_number() && field.reference.is_none() && !entity.key.contains(&field.index)
    })
}
