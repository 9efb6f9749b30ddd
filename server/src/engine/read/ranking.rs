//! Weighs a search's words by how rare they are among the records that it finds.

use onefold_macros::boxed;

use crate::{
    schema::Result,
    sql::{Order, Select, WordCounts},
    store::Session,
};

/// Completes the order of each statement that is ranked by one search. They get the same weights, so their scores compare.
#[boxed]
pub async fn weigh_words(db: &Session, selects: &mut [Select]) -> Result<()> {
    let mut counts = WordCounts::default();
    for select in &*selects {
        if let Some(query) = select.order.as_ref().and_then(Order::to_weigh) {
            for row in db.query(db.build(&query.count_words(db.dialect(), &select.cond))).await? {
                counts.add(query, &row)?;
            }
        }
    }
    selects.iter_mut().filter_map(|select| select.order.as_mut()).for_each(|order| order.weigh(&counts.weights()));
    Ok(())
}
