use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    pub price: Decimal<2>,
    pub rate: Decimal<3>,
}

fn reckon(book: &Book) {
    let _ = book.price * 1.19;
    let _: Decimal<2> = book.price * book.rate;
    let _ = book.price + book.rate;
    let _ = Book::PRICE.gt(Book::RATE);
}

fn main() {}
