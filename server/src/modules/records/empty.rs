//! Tells a model why nothing has matched, where a likely cause can be found.

use onefold_macros::boxed;

use crate::{
    engine::{Work, fetch_records},
    schema::{Entity, Result, Value, case, excerpt},
    sql::{Cond, EqualText, Select},
};

/// The texts of one filter that are looked up again.
const TRIED: usize = 3;

pub fn joined<const N: usize>(notes: [Option<String>; N]) -> Option<String> {
    notes.into_iter().flatten().reduce(|first, next| format!("{first} {next}"))
}

/// `in_bin` is what to look for there, if the call has not. A failure here does not fail the call.
#[boxed]
pub async fn why_empty(
    work: &Work,
    entity: &'static Entity,
    texts: &[EqualText],
    in_bin: Option<Cond>,
) -> Option<String> {
    let binned = async {
        let select = Select::visible(
            &work.view(),
            entity,
            |field| entity.key.contains(&field.index),
            in_bin?.and(Cond::live(entity).negate()),
        );
        fetch_records(work, &select.limit(1))
            .await
            .ok()?
            .pop()
            .map(|_| "Some in the bin do: set deleted to include.".to_owned())
    };
    joined([other_case(work, texts).await.ok().flatten(), binned.await])
}

async fn other_case(work: &Work, texts: &[EqualText]) -> Result<Option<String>> {
    for (entity, field, text) in texts.iter().take(TRIED) {
        let view = work.view();
        let having = |cond: Cond| {
            let cond = Cond::all([Cond::live(entity), view.mask(entity, field), cond]);
            Select::visible(&view, entity, |each| each.index == field.index, cond).limit(1)
        };
        if fetch_records(work, &having(Cond::one_of(field, [Value::Text(text.clone())]))).await?.is_empty()
            && let Some(found) = fetch_records(work, &having(Cond::Lowered(field, case::lower(text)))).await?.pop()
        {
            let (given, found) = (excerpt(text), excerpt(found.get(field).as_text().unwrap_or_default()));
            return Ok(Some(format!(
                "Case counts: no {} has the {} {given:?}, but one has {found:?}.",
                entity.name, field.name
            )));
        }
    }
    Ok(None)
}
