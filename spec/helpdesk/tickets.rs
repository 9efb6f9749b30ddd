//! Tickets, and the conversation on each.

use onefold::prelude::*;

#[enumeration]
pub enum Status {
    /// Waits for an agent.
    Open,
    /// Waits for the customer.
    Pending,
    /// An agent considers it done.
    Resolved,
    /// Needs nothing more.
    Closed,
}

#[enumeration]
pub enum Priority {
    Low,
    Normal,
    High,
    Urgent,
}

/// A request for help.
#[entity(tenant, soft_delete, columns(subject, status, priority, requester_id, assignee_id, updated_at), sort(-updated_at))]
#[access(
    read = role(agent) || requester_id == caller.id,
    create = member,
    update = role(agent),
    delete = role(owner),
)]
pub struct Ticket {
    #[field(key)]
    pub id: Uuid,
    /// One line that names the problem.
    #[field(len = 1..=200, label, search, language = english, untrusted)]
    pub subject: String,
    #[field(search, language = english, untrusted)]
    pub body: Option<String>,
    #[field(default = Status::Open, index)]
    #[transition(wait, from = Open, to = Pending, access = role(agent), undo = role(agent))]
    #[transition(resolve, from = Open | Pending, to = Resolved, access = role(agent), undo = role(agent))]
    #[transition(close, from = Open | Pending | Resolved, to = Closed, access = role(agent) || requester_id == caller.id)]
    #[transition(reopen, from = Pending | Resolved | Closed, to = Open, access = role(agent) || requester_id == caller.id)]
    pub status: Status,
    #[field(default = Priority::Normal)]
    pub priority: Priority,
    /// Who asked.
    #[field(references = User, set = caller.id)]
    pub requester_id: Uuid,
    /// The agent who works on it.
    #[field(references = User, on_delete = set_null, write = role(agent))]
    pub assignee_id: Option<Uuid>,
    /// For agents only.
    #[field(read = role(agent), write = role(agent), search, language = english)]
    pub internal_note: Option<String>,
}

/// A message on a ticket.
#[entity(tenant, soft_delete)]
#[access(
    read = via(ticket) && (role(agent) || !internal),
    create = via(ticket, read),
    update = author_id == caller.id,
    delete = role(owner),
)]
pub struct Comment {
    #[field(key)]
    pub id: Uuid,
    #[field(references = Ticket, inverse = comments, on_delete = cascade)]
    pub ticket_id: Uuid,
    #[field(len = 1.., search, language = english, untrusted)]
    pub body: String,
    /// Hides it from the customer.
    #[field(default = false, write = role(agent))]
    pub internal: bool,
    #[field(references = User, set = caller.id)]
    pub author_id: Uuid,
}
