//! The declarations.

use onefold::prelude::*;

type Money = Decimal<2>;

/// A kind of thing for sale.
#[entity]
#[access(read = signed_in)]
pub struct Product {
    #[field(key)]
    pub id: String,
    #[field(label, search)]
    pub name: String,
}

/// A product with one choice of its options.
#[entity]
#[access(read = signed_in)]
pub struct Variant {
    #[field(key)]
    pub id: String,
    #[field(references = Product, inverse = variants)]
    pub product_id: String,
    pub options: Json<std::collections::BTreeMap<String, String>>,
    pub available: bool,
    pub price: Money,
}

/// A customer. Only their address changes.
#[entity(approval(update))]
#[access(read = email == caller.email, update = email == caller.email)]
pub struct Shopper {
    #[field(key)]
    pub id: String,
    #[field(email, unique, ignore_case, immutable, label)]
    pub email: String,
    #[field(immutable)]
    pub first_name: String,
    #[field(immutable)]
    pub last_name: String,
    pub address1: String,
    pub address2: String,
    pub city: String,
    pub state: String,
    pub country: String,
    pub zip: String,
}

#[enumeration]
pub enum Source {
    GiftCard,
    Paypal,
    CreditCard,
}

/// One of a shopper's ways to pay.
#[entity]
#[access(read = via(shopper))]
pub struct PaymentMethod {
    #[field(key)]
    pub id: String,
    #[field(references = Shopper, inverse = payment_methods)]
    pub shopper_id: String,
    pub source: Source,
    /// Only a gift card has one.
    #[field(range = 0..)]
    pub balance: Option<Money>,
    pub brand: Option<String>,
    pub last_four: Option<String>,
}

#[enumeration]
pub enum Status {
    Pending,
    ItemsModified,
    Processed,
    Delivered,
    Cancelled,
    ReturnRequested,
    ExchangeRequested,
}

#[enumeration]
pub enum CancelReason {
    NoLongerNeeded,
    OrderedByMistake,
}

/// One purchase. While it is pending its address can be edited; the tools do the rest.
#[entity(approval(update))]
#[access(read = via(shopper), update = via(shopper) && status == Status::Pending)]
pub struct Order {
    #[field(key)]
    pub id: String,
    #[field(references = Shopper, inverse = orders, immutable)]
    pub shopper_id: String,
    #[field(default = Status::Pending)]
    #[transition(cancel, from = Pending, to = Cancelled, operation = cancel_order)]
    #[transition(modify_items, from = Pending, to = ItemsModified, operation = modify_items)]
    #[transition(request_return, from = Delivered, to = ReturnRequested, operation = return_items)]
    #[transition(request_exchange, from = Delivered, to = ExchangeRequested, operation = exchange_items)]
    pub status: Status,
    pub address1: String,
    pub address2: String,
    pub city: String,
    pub state: String,
    pub country: String,
    pub zip: String,
    #[field(immutable)]
    pub fulfillments: Json<onefold::serde_json::Value>,
    #[field(write = never)]
    pub cancel_reason: Option<CancelReason>,
    /// What settles a return or an exchange, and what the shopper owes for the exchange.
    #[field(references = PaymentMethod, write = never)]
    pub settlement_method_id: Option<String>,
    #[field(write = never)]
    pub price_difference: Option<Money>,
}

/// One thing in an order.
#[entity]
#[access(read = via(order))]
pub struct OrderItem {
    #[field(key)]
    pub id: i64,
    #[field(references = Order, inverse = items)]
    pub order_id: String,
    #[field(references = Variant)]
    pub variant_id: String,
    pub price: Money,
    #[field(default = false)]
    pub returned: bool,
    #[field(references = Variant)]
    pub replacement_id: Option<String>,
}

#[enumeration]
pub enum Kind {
    Payment,
    Refund,
}

/// Money that has moved for an order.
#[entity]
#[access(read = via(order))]
pub struct Payment {
    #[field(key)]
    pub id: i64,
    #[field(references = Order, inverse = payments)]
    pub order_id: String,
    pub kind: Kind,
    #[field(range = 0..)]
    pub amount: Money,
    #[field(references = PaymentMethod)]
    pub method_id: String,
}

/// A request that a member of staff takes over.
#[entity]
#[access(read = user_id == caller.id, create = signed_in)]
pub struct Handoff {
    #[field(key)]
    pub id: i64,
    #[field(references = User, set = caller.id)]
    pub user_id: Uuid,
    #[field(untrusted)]
    pub summary: String,
}

/// Takes money from a method, or with a negative amount gives it back. A gift card's balance cannot go below zero.
async fn charge(cx: &Cx, order_id: &str, method_id: &str, amount: Money) -> Result<()> {
    let (method, books) = (cx.get::<PaymentMethod>(method_id.into()).await?, cx.elevated());
    let balance = method.balance.map(|balance| Some(balance - amount));
    books.update(method.id, PaymentMethodPatch { balance, ..Default::default() }).await?;
    let (kind, amount) = if amount > Money::ZERO { (Kind::Payment, amount) } else { (Kind::Refund, -amount) };
    books.create(NewPayment::new(order_id, kind, amount, method_id)).await.map(drop)
}

/// What each method has paid for an order, less its refunds.
async fn paid(cx: &Cx, order_id: &str) -> Result<Vec<(String, Money)>> {
    let mut sums = std::collections::BTreeMap::<_, Money>::new();
    for Payment { kind, amount, method_id, .. } in cx.find(Payment::ORDER_ID.eq(order_id)).await? {
        let sum = sums.entry(method_id).or_default();
        *sum += if kind == Kind::Payment { amount } else { -amount };
    }
    Ok(sums.into_iter().filter(|(_, sum)| *sum > Money::ZERO).collect())
}

/// An item for each id, which may repeat.
async fn pick(cx: &Cx, order_id: &str, variant_ids: &[String]) -> Result<Vec<OrderItem>> {
    let mut left = cx.find(OrderItem::ORDER_ID.eq(order_id)).await?;
    let take = |id: &String| match left.iter().position(|item| item.variant_id == *id) {
        Some(at) => Ok(left.remove(at)),
        None => Err(Error::field("item_ids", format!("The order has no further item {id}."))),
    };
    variant_ids.iter().map(take).collect()
}

#[input]
pub struct Cancellation {
    #[field(references = Order)]
    pub order_id: String,
    pub reason: CancelReason,
}

/// Cancel a pending order, and refund it.
#[operation(access = signed_in, approval)]
async fn cancel_order(cx: &Cx, Cancellation { order_id, reason }: Cancellation) -> Result<Order> {
    let patch = OrderPatch { cancel_reason: Some(Some(reason)), ..Default::default() };
    let order = cx.transition(order_id.clone(), Order::cancel().with(patch)).await?;
    for (method_id, sum) in paid(cx, &order_id).await? {
        charge(cx, &order_id, &method_id, -sum).await?;
    }
    Ok(order)
}

#[input]
pub struct NewMethod {
    #[field(references = Order)]
    pub order_id: String,
    pub payment_method_id: String,
}

/// Pay for a pending order in another way, and refund the first.
#[operation(access = signed_in, approval)]
async fn change_payment(cx: &Cx, NewMethod { order_id, payment_method_id }: NewMethod) -> Result<()> {
    if cx.get::<Order>(order_id.clone()).await?.status != Status::Pending {
        return Err(Error::conflict("Only a pending order can be changed."));
    }
    for (earlier, sum) in paid(cx, &order_id).await? {
        if earlier == payment_method_id {
            return Err(Error::field("payment_method_id", "Must differ from the present one."));
        }
        charge(cx, &order_id, &payment_method_id, sum).await?;
        charge(cx, &order_id, &earlier, -sum).await?;
    }
    Ok(())
}

#[input]
pub struct Swap {
    #[field(references = Order)]
    pub order_id: String,
    #[field(len = 1..)]
    pub item_ids: Vec<String>,
    /// One for each of item_ids.
    pub new_item_ids: Vec<String>,
    /// It pays, or gets, the difference.
    pub payment_method_id: String,
}

/// Each item with what replaces it, and what that costs more.
async fn replacements(cx: &Cx, swap: &Swap) -> Result<(Vec<(OrderItem, Variant)>, Money)> {
    let wrong = |why: &str| Err(Error::field("new_item_ids", why));
    if swap.item_ids.len() != swap.new_item_ids.len() {
        return wrong("Must be as many as item_ids.");
    }
    let mut pairs = Vec::new();
    for (item, new_id) in pick(cx, &swap.order_id, &swap.item_ids).await?.into_iter().zip(&swap.new_item_ids) {
        let (old, new) = (cx.get::<Variant>(item.variant_id.clone()).await?, cx.get::<Variant>(new_id.clone()).await?);
        if !new.available || new.product_id != old.product_id || new.id == old.id {
            return wrong("Each must be another variant of the same product, and available.");
        }
        pairs.push((item, new));
    }
    let difference = pairs.iter().map(|(item, new)| new.price - item.price).sum();
    Ok((pairs, difference))
}

/// Replace items of a pending order. After that the order can be neither changed nor cancelled.
#[operation(access = signed_in, approval)]
async fn modify_items(cx: &Cx, swap: Swap) -> Result<Order> {
    let order = cx.transition(swap.order_id.clone(), Order::modify_items()).await?;
    let (pairs, difference) = replacements(cx, &swap).await?;
    for (item, Variant { id, price, .. }) in pairs {
        cx.elevated()
            .update(item.id, OrderItemPatch { variant_id: Some(id), price: Some(price), ..Default::default() })
            .await?;
    }
    charge(cx, &order.id, &swap.payment_method_id, difference).await.map(|()| order)
}

/// Ask to exchange items of a delivered order. It can be done once.
#[operation(access = signed_in, approval)]
async fn exchange_items(cx: &Cx, swap: Swap) -> Result<Order> {
    let ((pairs, difference), method) =
        (replacements(cx, &swap).await?, cx.get::<PaymentMethod>(swap.payment_method_id).await?);
    if method.balance.is_some_and(|balance| balance < difference) {
        return Err(Error::field("payment_method_id", "Its balance does not cover the difference."));
    }
    for (item, new) in pairs {
        cx.elevated()
            .update(item.id, OrderItemPatch { replacement_id: Some(Some(new.id)), ..Default::default() })
            .await?;
    }
    let patch = OrderPatch {
        settlement_method_id: Some(Some(method.id)),
        price_difference: Some(Some(difference)),
        ..Default::default()
    };
    cx.transition(swap.order_id, Order::request_exchange().with(patch)).await
}

#[input]
pub struct Return {
    #[field(references = Order)]
    pub order_id: String,
    #[field(len = 1..)]
    pub item_ids: Vec<String>,
    /// The one that paid, or a gift card.
    pub payment_method_id: String,
}

/// Ask to return items of a delivered order.
#[operation(access = signed_in, approval)]
async fn return_items(cx: &Cx, Return { order_id, item_ids, payment_method_id }: Return) -> Result<Order> {
    let method = cx.get::<PaymentMethod>(payment_method_id).await?;
    let patch = OrderPatch { settlement_method_id: Some(Some(method.id.clone())), ..Default::default() };
    let order = cx.transition(order_id.clone(), Order::request_return().with(patch)).await?;
    if method.source != Source::GiftCard && paid(cx, &order_id).await?.iter().all(|(id, _)| *id != method.id) {
        return Err(Error::field("payment_method_id", "Must be the one that paid, or a gift card."));
    }
    for item in pick(cx, &order_id, &item_ids).await? {
        cx.elevated().update(item.id, OrderItemPatch { returned: Some(true), ..Default::default() }).await?;
    }
    Ok(order)
}
