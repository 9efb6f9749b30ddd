//! Gives the value of merged cells to each of their rows.

use std::rc::Rc;

use calamine::Dimensions;

use crate::{
    modules::transfer::{columns::Column, source::Cell, totals::is_totals_word},
    schema::{Error, Result},
};

/// A workbook keeps the value of merged cells only in the first.
#[derive(Default)]
pub struct Merged {
    /// Those that start below the rows read so far, the nearest last.
    ahead: Vec<Dimensions>,
    open: Vec<(Dimensions, Cell)>,
}

impl Merged {
    /// Takes ranges that start above any that are ahead.
    pub fn add(&mut self, mut ranges: Vec<Dimensions>) {
        ranges.sort_by_key(|range| std::cmp::Reverse(range.start));
        self.ahead.extend(ranges);
    }

    /// Gives a row the values of the cells that reach down into it. It takes the rows in order.
    pub fn fill(&mut self, columns: &[Rc<Column>], number: u64, cells: &mut [Cell]) -> Result<()> {
        let row = number - 1;
        while let Some(range) = self.ahead.pop_if(|range| u64::from(range.start.0) <= row) {
            let value =
                cells.get(range.start.1 as usize).filter(|cell| u64::from(range.start.0) == row && !cell.is_blank());
            let Some(value) = value else { continue };
            let under = columns.iter().take(range.end.1 as usize + 1).skip(range.start.1 as usize);
            let mut named = under.filter_map(|column| Some(column.target()?.field));
            // The word of a row of totals often reaches over several columns.
            if let Some((first, second)) = named.next().zip(named.next()).filter(|_| !is_totals_word(value)) {
                let (first, second) = (first.name, second.name);
                return Err(Error::invalid(format!(
                    "Row {number} has one cell merged over {first} and {second}. Unmerge it, and fill in each."
                )));
            }
            self.open.push((range, value.clone()));
        }
        self.open.retain(|(range, _)| u64::from(range.end.0) >= row);
        // A row with nothing of its own only makes the record above it taller.
        if !cells.iter().all(Cell::is_blank) {
            for (range, value) in &self.open {
                cells.get_mut(range.start.1 as usize).into_iter().for_each(|cell| *cell = value.clone());
            }
        }
        Ok(())
    }
}
