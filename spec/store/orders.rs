//! Sales: invoices, and the operation that makes them.

use crate::roles;
use onefold::prelude::*;

use super::{Customer, Track};

#[enumeration]
pub enum Settlement {
    Paid,
    Refunded,
}

/// One sale to one customer.
#[entity(soft_delete, hooks, columns(invoice_id, customer_id, invoice_date, billing_country, total, settlement), sort(-invoice_date))]
#[access(read = via(customer))]
pub struct Invoice {
    #[field(key)]
    pub invoice_id: i64,
    #[field(references = Customer, inverse = invoices)]
    pub customer_id: i64,
    #[field(index)]
    pub invoice_date: Date,
    #[field(len = ..=70)]
    pub billing_address: Option<String>,
    #[field(len = ..=40, search)]
    pub billing_city: Option<String>,
    #[field(len = ..=40)]
    pub billing_state: Option<String>,
    #[field(len = ..=40, search)]
    pub billing_country: Option<String>,
    #[field(len = ..=10)]
    pub billing_postal_code: Option<String>,
    /// The sum of its lines.
    #[field(range = 0..)]
    pub total: Decimal<2>,
    #[field(numbered)]
    pub number: i64,
    #[field(default = Settlement::Paid)]
    #[transition(refund, from = Paid, to = Refunded, operation = refund_invoice)]
    pub settlement: Settlement,
    /// What was paid back.
    #[field(write = never)]
    pub refunded: Option<Decimal<2>>,
}

/// One track on an invoice.
#[entity(soft_delete, hooks)]
#[access(read = via(invoice))]
pub struct InvoiceLine {
    #[field(key)]
    pub invoice_line_id: i64,
    #[field(references = Invoice, inverse = lines, on_delete = cascade)]
    pub invoice_id: i64,
    #[field(references = Track, inverse = invoice_lines)]
    pub track_id: i64,
    /// The price at the time of the sale.
    #[field(range = 0..)]
    pub unit_price: Decimal<2>,
    #[field(range = 1..)]
    pub quantity: i32,
    #[field(computed = unit_price * quantity)]
    pub amount: Decimal<2>,
}

async fn lines_of(cx: &Cx, invoice_id: i64) -> Result<Vec<InvoiceLine>> {
    cx.elevated().find(InvoiceLine::INVOICE_ID.eq(invoice_id)).await
}

fn sum(lines: &[InvoiceLine]) -> Decimal<2> {
    lines.iter().map(|line| line.unit_price * line.quantity).sum()
}

async fn add_up(cx: Cx, invoice_id: i64) -> Result<()> {
    let total = Some(sum(&lines_of(&cx, invoice_id).await?));
    cx.elevated().update(invoice_id, InvoicePatch { total, ..Default::default() }).await.map(drop)
}

impl Hooks for InvoiceLine {
    async fn after_write(cx: &Cx, write: &Write<Self>) -> Result<()> {
        // Once for each invoice, when all the lines of the change are written. A line may have moved between two.
        for &InvoiceLine { invoice_id, .. } in write.old.iter().chain(&write.new) {
            cx.before_commit(format!("total of {invoice_id}"), move |cx| add_up(cx, invoice_id));
        }
        Ok(())
    }
}

impl Hooks for Invoice {
    /// An invoice may be imported with its total before its lines are. Once it has lines, they decide.
    async fn before_write(cx: &Cx, write: &mut Write<Self>) -> Result<()> {
        let Some((_, new)) = write.old.as_ref().zip(write.new.as_ref()).filter(|(old, new)| old.total != new.total)
        else {
            return Ok(());
        };
        let lines = lines_of(cx, new.invoice_id).await?;
        if !lines.is_empty() && sum(&lines) != new.total {
            return Err(Error::field("total", "Is the sum of the invoice's lines. Change those instead."));
        }
        Ok(())
    }
}

#[input]
pub struct Order {
    #[field(references = Customer)]
    pub customer_id: i64,
    #[field(len = 1..=200)]
    pub lines: Vec<OrderLine>,
}

#[input]
pub struct OrderLine {
    #[field(references = Track)]
    pub track_id: i64,
    #[field(range = 1..=10_000, default = 1)]
    pub quantity: i32,
}

/// Sell tracks to a customer at today's prices, and get the invoice.
#[operation(access = role(sales))]
pub async fn place_order(cx: &Cx, order: Order) -> Result<Invoice> {
    // Read under the caller's rules: they sell only to their own customers.
    let customer = cx.get::<Customer>(order.customer_id).await?;
    let tracks = cx.find(Track::TRACK_ID.is_in(order.lines.iter().map(|line| line.track_id))).await?;

    let mut prices = Vec::new();
    let mut total = Decimal::ZERO;
    for (at, line) in order.lines.iter().enumerate() {
        let Some(track) = tracks.iter().find(|track| track.track_id == line.track_id) else {
            return Err(Error::field(
                format!("lines[{at}].track_id"),
                format!("No track has the id {}.", line.track_id),
            ));
        };
        total += track.unit_price * line.quantity;
        prices.push(track.unit_price);
    }

    // Nobody in sales may write an invoice by hand, so the books are kept with elevation.
    let books = cx.elevated();
    let invoice = NewInvoice {
        billing_address: customer.address,
        billing_city: customer.city,
        billing_state: customer.state,
        billing_country: customer.country,
        billing_postal_code: customer.postal_code,
        ..NewInvoice::new(customer.customer_id, cx.now().date_naive(), total)
    };
    let invoice = books.create(invoice).await?;
    for (line, price) in order.lines.iter().zip(prices) {
        books.create(NewInvoiceLine::new(invoice.invoice_id, line.track_id, price, line.quantity)).await?;
    }
    Ok(invoice)
}

#[input]
pub struct Refund {
    #[field(references = Invoice)]
    pub invoice_id: i64,
    /// How much of the total to pay back.
    #[field(range = 1..=100, default = 100)]
    pub percent: i16,
}

/// Pay an invoice back, or a part of it. Only an admin may pay back more than 20.00.
#[operation(access = role(sales))]
pub async fn refund_invoice(cx: &Cx, refund: Refund) -> Result<Invoice> {
    let invoice = cx.get::<Invoice>(refund.invoice_id).await?;
    let amount = (invoice.total * refund.percent / 100).round();
    if amount > dec!(20.00) && !cx.has_role(roles::admin) {
        return Err(Error::forbidden("Only an admin may pay back more than 20.00."));
    }
    let patch = InvoicePatch { refunded: Some(Some(amount)), ..Default::default() };
    cx.transition(invoice.invoice_id, Invoice::refund().with(patch)).await
}
