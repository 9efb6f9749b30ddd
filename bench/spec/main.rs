//! The application that the benchmark drives: an entity of ten columns, and others for the cases of real use.

use onefold::prelude::*;

onefold::roles! { global { clerk } tenant { colleague } }

/// Something in stock.
#[entity(index(category, name))]
#[access(read = role(clerk), write = role(clerk))]
pub struct Item {
    #[field(key)]
    pub id: i64,
    #[field(len = 1..=200, label)]
    pub name: String,
    #[field(len = 1..=40)]
    pub category: String,
    pub city: String,
    #[field(email)]
    pub email: String,
    #[field(range = 0..)]
    pub quantity: i32,
    pub price: i64,
    pub rating: f64,
    pub active: bool,
    pub note: Option<String>,
}

/// A movement of stock.
#[entity]
#[access(read = role(clerk), write = role(clerk))]
pub struct Line {
    #[field(key)]
    pub id: i64,
    #[field(references = Item, inverse = lines)]
    pub item_id: i64,
    pub quantity: i32,
    #[field(search)]
    pub remark: String,
}

/// A note for colleagues, or a private one.
#[entity(tenant)]
#[access(read = member && (!private || author_id == caller.id))]
pub struct Memo {
    #[field(key)]
    pub id: i64,
    pub topic: String,
    pub body: String,
    pub amount: i64,
    pub private: bool,
    pub author_id: Uuid,
}

/// A large value.
#[entity]
#[access(read = role(clerk), write = role(clerk))]
pub struct Document {
    #[field(key)]
    pub id: i64,
    pub content: Json,
}

#[input]
pub struct Restock {
    pub item_id: i64,
    #[field(range = 1..)]
    pub quantity: i32,
}

/// Add to an item's stock, with a line for the order and one for its arrival.
#[operation(access = role(clerk))]
pub async fn restock(cx: &Cx, Restock { item_id, quantity }: Restock) -> Result<Item> {
    let stock = cx.get::<Item>(item_id).await?.quantity;
    for remark in ["Ordered", "Received"] {
        cx.create(NewLine::new(item_id, quantity, remark)).await?;
    }
    cx.update(item_id, ItemPatch { quantity: Some(stock + quantity), ..Default::default() }).await
}

#[global_allocator]
static ALLOCATOR: onefold::Allocator = onefold::Allocator;

fn main() -> std::process::ExitCode {
    onefold::app!().run()
}
