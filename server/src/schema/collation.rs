//! The one order of text: Unicode's default, in which `abba`, `Álvaro` and `Zappa` come as in a dictionary.

use std::{cmp::Ordering, sync::LazyLock};

use icu_collator::CollatorBorrowed;
use sha2::{Digest, Sha256};

use super::hex;

/// What both databases call it. PostgreSQL takes it from its own ICU, and SQLite from [`compare`].
pub const NAME: &str = "onefold_text";

/// Texts that begin alike for so long go by their bytes. SQLite cannot be interrupted while it sorts.
const COMPARED_BYTES: usize = 1_024;

static COLLATOR: LazyLock<CollatorBorrowed<'static>> = LazyLock::new(|| {
    CollatorBorrowed::try_new(Default::default(), Default::default()).expect("the default order is compiled in")
});

/// Only the same texts are equal, as on PostgreSQL.
pub fn compare(a: &str, b: &str) -> Ordering {
    if a == b {
        return Ordering::Equal;
    }
    let [start_of_a, start_of_b] = [a, b].map(|text| &text[..text.floor_char_boundary(COMPARED_BYTES)]);
    COLLATOR.compare(start_of_a, start_of_b).then_with(|| a.cmp(b))
}

/// It changes with the Unicode data that is compiled in. An index that was sorted by other data must be made anew.
pub fn version() -> &'static str {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let (sample, mut key): (String, _) = ((' '..'\u{20000}').step_by(97).collect(), Vec::new());
        let Ok(()) = COLLATOR.write_sort_key_to(&sample, &mut key);
        hex(&Sha256::digest(key))
    });
    &VERSION
}
