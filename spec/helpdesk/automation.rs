//! What the helpdesk does by itself.

use onefold::{chrono::TimeDelta, prelude::*};

use super::{Comment, Status, Ticket};

/// Mail an agent's answer to the customer.
#[operation(
    background, acts_as = helpdesk, roles(agent),
    trigger(create, update, when = changed(internal) && !internal && author_id != ticket.requester_id),
)]
pub async fn mail_answer(run: &Run, write: Write<Comment>) -> Result<()> {
    let Some(Comment { id, .. }) = write.new else { return Ok(()) };
    let send = async |cx: &Cx| {
        // It may have been hidden or deleted since.
        let Some(answer) = cx.find(Comment::ID.eq(id).and(Comment::INTERNAL.eq(false))).first().await? else {
            return Ok(());
        };
        let ticket = cx.get::<Ticket>(answer.ticket_id).await?;
        // The customer may have left the tenant.
        let Some(customer) = cx.find(User::ID.eq(ticket.requester_id)).first().await? else { return Ok(()) };
        cx.send_mail(&customer.email, &format!("Re: {}", ticket.subject), &answer.body).await
    };
    run.write("mail", send).await
}

/// Close the tickets that have been resolved, and left alone, for a week. Gives how many there were.
#[operation(
    background, acts_as = helpdesk, roles(agent), undo = role(owner), share = role(agent),
    schedule(cron = "0 3 * * *", zone = "Europe/London"),
)]
pub async fn close_resolved_tickets(run: &Run) -> Result<i64> {
    let is_done =
        |cx: &Cx| Ticket::STATUS.eq(Status::Resolved).and(Ticket::UPDATED_AT.lte(cx.now() - TimeDelta::weeks(1)));
    let mut closed = 0;
    for page in 0.. {
        let close = async |cx: &Cx| {
            let tickets = cx.find(is_done(cx)).limit(100).await?;
            for ticket in &tickets {
                cx.transition(ticket.id, Ticket::close()).await?;
            }
            Ok(tickets.len() as i64)
        };
        match run.write(&format!("page {page}"), close).await? {
            0 => break,
            count => closed += count,
        }
    }
    Ok(closed)
}
