//! Made-up records for `serve --demo`.

use onefold::{NewTenant, prelude::*};

use super::*;

const TICKETS: [(&str, &str, Priority); 3] = [
    ("Cannot download my order", "The link in the mail gives an empty file.", Priority::High),
    ("Invoice has the wrong address", "We moved in March.", Priority::Normal),
    ("Please add gift cards", "They would make good presents.", Priority::Low),
];

/// One tenant, with `owner@example.com`, `agent@example.com` and `customer@example.com` in it.
pub async fn demo(instance: Instance) -> Result<()> {
    let tenant = instance.admin().transact(async |cx| cx.create(NewTenant::new("Example Support")).await).await?;
    let owner = instance.member(tenant.id, "owner@example.com", "owner").await?;
    let agent = instance.member(tenant.id, "agent@example.com", "agent").await?;
    let customer = instance.member(tenant.id, "customer@example.com", "customer").await?;

    let mut tickets = Vec::new();
    for (subject, body, priority) in TICKETS {
        let ticket = NewTicket { body: Some(body.into()), priority: Some(priority), ..NewTicket::new(subject) };
        tickets.push(customer.transact(async |cx| cx.create(ticket).await).await?.id);
    }
    let attach = async |cx: &Cx| {
        let file = cx.store_file("download.log", b"GET /orders/1042.zip 200, 0 bytes\n".as_slice()).await?;
        cx.create(NewAttachment::new(tickets[0], file)).await
    };
    customer.transact(attach).await?;
    let work = async |cx: &Cx| {
        let note = Some(Some("The mirror was down that morning.".into()));
        cx.update(
            tickets[0],
            TicketPatch { assignee_id: Some(Some(agent.id())), internal_note: note, ..Default::default() },
        )
        .await?;
        cx.create(NewComment { internal: Some(true), ..NewComment::new(tickets[0], "Third report of this today.") })
            .await?;
        cx.create(NewComment::new(tickets[0], "Could you try the link again?")).await?;
        cx.transition(tickets[0], Ticket::wait()).await?;
        cx.transition(tickets[1], Ticket::resolve()).await
    };
    agent.transact(work).await?;

    let chat = NewIntegration {
        api_key: Some("not a real key".into()),
        ..NewIntegration::new("Team chat", "https://chat.example.com/hooks")
    };
    owner.transact(async |cx| cx.create(chat).await).await?;
    // It is paused, since nothing listens there.
    let new_tickets =
        json!({"url": "https://chat.example.com/hooks", "entities": ["ticket"], "actions": ["create"], "paused": true});
    owner.call("create_webhook", new_tickets).await.map(drop)
}
