use onefold::prelude::*;

/// Lend a book.
#[operation]
pub async fn lend_a_book_to_a_reader_of_this_fine_library(_cx: &Cx) -> Result<()> {
    Ok(())
}

fn main() {}
