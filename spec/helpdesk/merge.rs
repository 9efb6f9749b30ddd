//! Merging a duplicate ticket into another.

use onefold::prelude::*;

use super::{Comment, CommentPatch, NewComment, Ticket};

#[input]
pub struct Merge {
    /// The duplicate, which goes to the bin.
    #[field(references = Ticket)]
    pub source_id: Uuid,
    /// The ticket that stays.
    #[field(references = Ticket)]
    pub target_id: Uuid,
}

/// Move a duplicate ticket's text and comments to another ticket, and delete the duplicate.
#[operation(access = role(agent), undo = role(agent), destructive)]
pub async fn merge_tickets(cx: &Cx, merge: Merge) -> Result<Ticket> {
    if merge.source_id == merge.target_id {
        return Err(Error::field("target_id", "Must differ from source_id."));
    }
    // Only owners may delete tickets by hand. Elevation reaches just the tenants where the caller is an agent.
    let desk = cx.elevated();
    let (source, target) = (desk.get::<Ticket>(merge.source_id).await?, desk.get::<Ticket>(merge.target_id).await?);
    if source.tenant_id != target.tenant_id {
        return Err(Error::field("target_id", "Must be a ticket of the same tenant."));
    }

    // What one customer wrote must not be shown to another.
    let keep_private = source.requester_id != target.requester_id;
    for comment in desk.find(Comment::TICKET_ID.eq(source.id)).await? {
        let internal = Some(comment.internal || keep_private);
        desk.update(comment.id, CommentPatch { ticket_id: Some(target.id), internal, ..Default::default() }).await?;
    }
    let parts = [Some(format!("Merged from: {}", source.subject)), source.body, source.internal_note];
    let note = NewComment::new(target.id, parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"));
    desk.create(NewComment { internal: Some(true), tenant_id: Some(target.tenant_id), ..note }).await?;
    desk.delete::<Ticket>(source.id).await?;
    Ok(target)
}
