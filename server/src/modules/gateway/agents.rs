//! Holds an agent's writes in another service to what they may be here.
//!
//! A service with proposals gets the agent's budget in the token, and decides for itself. For any other the gateway
//! counts, and refuses what would need approval.

use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::{
    discovery::{Catalog, ENTITIES},
    forward::ServiceCall,
    request::Request,
    services::{Sender, Service, Services},
    wire::send_request,
};
use crate::{
    engine::Engine,
    modules::approvals::{has_read_untrusted, spend_elsewhere},
    schema::{Error, Object, Operation, ProposalLink, Result},
};

pub const PROPOSALS: &str = "/api/v1/proposals/";

/// The id says which service has it. The page is that service's own, whatever its answer names.
pub fn proposal_link(service: &Service, id: &Json) -> Option<ProposalLink> {
    let id: Uuid = id.as_str()?.parse().ok()?;
    Some(ProposalLink {
        id: format!("{}.{id}", service.name),
        url: format!("{}/console/proposals/{id}", service.url),
        is_pending: true,
    })
}

pub async fn remote_proposal(
    engine: &Engine,
    place: (&Services, &Service),
    sender: Sender<'_>,
    id: &str,
) -> Result<Object> {
    let link = proposal_link(place.1, &id.into())
        .ok_or_else(|| Error::field("proposal_id", "Is not the id of a proposal."))?;
    let request = Request { in_path: vec![id.into()], ..Request::new("GET", format!("{PROPOSALS}{{}}"), Map::new()) };
    let mut decision = send_request(engine, place, sender, &request, place.0.timeout).await?;
    decision.extend([("proposal_id".into(), link.id.into()), ("approval_url".into(), link.url.into())]);
    Ok(decision)
}

impl ServiceCall<'_> {
    pub async fn admit_agent(&self, request: &Request, catalog: &Catalog) -> Result<()> {
        let (engine, caller, service) = (self.engine, self.sender.caller, &self.place.1.name);
        let refusal = |why| {
            Error::forbidden(format!(
                "{why}, so this needs approval, which cannot be given for the service {service}. Ask the person to do it."
            ))
        };
        if !(caller.is_agent && request.writes()) {
            return Ok(());
        } else if has_read_untrusted(engine, &engine.store.reader(), caller).await? {
            return Err(refusal("You have lately read text that outsiders wrote"));
        } else if catalog.parameters("GET", &format!("{PROPOSALS}{{}}")).is_some() {
            return Ok(());
        } else if request.query.contains_key("purge") || ["user", "tenant", "membership"].contains(&self.entity) {
            return Err(refusal("It cannot be undone, or changes who has access"));
        } else if !request.pattern.starts_with(ENTITIES) && !request.declares(catalog, Operation::DRY_RUN) {
            return Err(refusal("Nothing tells what the operation would do"));
        } else if caller.budget.is_none() {
            return Ok(());
        }
        let bulk = request.body.as_ref().filter(|_| request.pattern.ends_with("/-/bulk-delete"));
        let (writes, deletes) = match bulk {
            None if request.method != "DELETE" && request.pattern.starts_with(ENTITIES) => (1, 0),
            _ if request.declares(catalog, Operation::DRY_RUN) => {
                let writes = self.writes_in(&self.preview(request, catalog, false).await?)?;
                let deletes = writes.iter().filter(|[action, ..]| action == "delete").count();
                (writes.len() - deletes, deletes.max(usize::from(request.pattern.starts_with(ENTITIES))))
            }
            None => (0, 1),
            Some(body) => (
                0,
                body["ids"].as_array().ok_or_else(|| refusal("Nothing tells how many records it would delete"))?.len(),
            ),
        };
        spend_elsewhere(engine, caller, writes as i64, deletes as i64).await
    }
}
