use onefold::prelude::*;

/// Lend a book.
#[operation]
pub async fn lend(_cx: &Cx) -> bool {
    true
}

fn main() {}
