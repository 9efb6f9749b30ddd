//! Files on tickets.

use onefold::prelude::*;

use super::Ticket;

/// A file on a ticket, such as a screenshot or a log.
#[entity(tenant, soft_delete)]
#[access(read = via(ticket), create = via(ticket, read), update = role(agent), delete = role(agent))]
pub struct Attachment {
    #[field(key)]
    pub id: Uuid,
    #[field(references = Ticket, inverse = attachments, on_delete = cascade)]
    pub ticket_id: Uuid,
    #[field(max_bytes = 512 << 20, untrusted)]
    pub file: File,
}
