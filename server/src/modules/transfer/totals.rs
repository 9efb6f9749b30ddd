//! Tells a row of totals from a record: it starts with a word such as Total, and has only numbers after that.

use super::{
    numbers,
    source::{Cell, Row, plain},
};
use crate::schema::{Entity, Kind};

const WORDS: &str = "total totals grandtotal subtotal sum summe gesamt gesamtsumme gesamtergebnis zwischensumme \
    totalgénéral somme totale totaal eindtotaal totalgeral totalgeneral suma summa totalt ialt razem celkem yhteensä \
    összesen toplam итого всего 合計 合计 总计 総計 합계";

/// The sums of the columns so far, with a point and with a comma as the decimal mark.
pub struct Totals {
    sums: Vec<[f64; 2]>,
    rows: usize,
}

pub fn is_totals_word(cell: &Cell) -> bool {
    let Cell::Text(text) = cell else { return false };
    Some(text)
        .filter(|text| text.len() < 40 && text.contains(char::is_alphabetic))
        .map(|text| plain(text))
        .is_some_and(|text| WORDS.split(' ').any(|word| word == text))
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
                let is_amount = column.target().is_some_and(|target| target.field.kind.is_number());
                let [point, comma] = is_amount.then(|| amounts(cell)).flatten().unwrap_or_default();
                *sums = [sums[0] + point, sums[1] + comma];
            }
        }
        verdict
    }

    fn verdict(&self, entity: &Entity, row: &Row) -> Option<bool> {
        let mut filled = row.cells.iter().zip(&self.sums).filter(|((_, cell), _)| !cell.is_blank());
        let Some(((first, _), _)) = filled.next().filter(|((_, cell), _)| is_totals_word(cell)) else {
            return Some(false);
        };
        let Some(rest) = filled.map(|((_, cell), sums)| Some((amounts(cell)?, sums))).collect::<Option<Vec<_>>>()
        else {
            return Some(false);
        };
        let can_be_value = first.target().is_some_and(|target| {
            target.lookup.is_some()
                || matches!(target.field.kind, Kind::Text | Kind::Secret | Kind::Enum(_) | Kind::List(_))
        });
        let lacks_required = row.cells.iter().any(|(column, cell)| {
            cell.is_blank() && column.target().is_some_and(|target| entity.requires(target.field))
        });
        let is_sum = |(amounts, sums): &([f64; 2], &[f64; 2])| {
            (0..2).any(|at| amounts[at] != 0.0 && (amounts[at] - sums[at]).abs() < 0.0051)
        };
        match first.target() {
            // Under a heading that is left out, the word says nothing about the other cells.
            None if !lacks_required && !rest.iter().any(is_sum) => Some(false),
            _ if !can_be_value => Some(true),
            _ if rest.is_empty() => Some(false),
            _ if lacks_required || (self.rows > 1 && rest.iter().any(is_sum)) => Some(true),
            _ => None,
        }
    }
}
