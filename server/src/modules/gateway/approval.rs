//! Shows what a write would do in another service, and binds the write to that.

use serde_json::{Map, Value as Json};

use super::{discovery::Catalog, forward::ServiceCall, request::Request, wire::nonsense};
use crate::{
    engine::Approval,
    schema::{CHANGED, Code, Confirmation, Error, Operation, PlannedWrite, Result, digest, excerpt, query_text},
};

const HEADER: &str = "onefold-approval";

impl ServiceCall<'_> {
    /// Each change of a dry run, as its action, entity and id.
    pub fn writes_in(&self, preview: &Map<String, Json>) -> Result<Vec<[String; 3]>> {
        let changes = preview.get("changes").and_then(Json::as_array).ok_or_else(|| nonsense(self.place.1))?;
        Ok(changes.iter().map(|change| ["action", "entity", "id"].map(|part| query_text(&change[part]))).collect())
    }

    /// A dry run. Where one `asks` it has an approval: the service's own, or else one that the gateway checks.
    pub async fn preview(&self, request: &Request, catalog: &Catalog, asks: bool) -> Result<Map<String, Json>> {
        let (mut request, service_binds) = (request.clone(), request.declares(catalog, HEADER));
        request.query.insert(Operation::DRY_RUN.into(), true.into());
        request.headers.extend((asks && service_binds).then(|| (HEADER, Approval::ASK.into())));
        let mut preview = self.send(&request).await?;
        if asks && !service_binds {
            let mut writes = self.writes_in(&preview)?;
            writes.iter_mut().filter(|[action, ..]| action == "create").for_each(|[.., id]| id.clear());
            writes.sort();
            preview.insert("approval".into(), digest(&serde_json::to_string(&writes)?).into());
        }
        Ok(preview)
    }

    /// Says what would go, from a dry run where the service has them.
    pub async fn confirmation(&self, request: &Request, catalog: &Catalog, asks: bool) -> Result<Confirmation> {
        let service = &self.place.1.name;
        let mut asked = Confirmation {
            service: Some(service.clone()),
            approval: asks.then(String::new),
            ..Confirmation::default()
        };
        if !request.declares(catalog, Operation::DRY_RUN) {
            asked
                .notes
                .push(format!("This would destroy something in {service}.{}, which gives no preview.", self.entity));
            return Ok(asked);
        }
        let preview = self.preview(request, catalog, asks).await?;
        let writes = self.writes_in(&preview)?.into_iter().map(|write| write.map(|part| excerpt(&part)));
        asked.writes = writes.map(|[action, entity, record]| PlannedWrite { action, entity, record }).collect();
        asked.approval = asks.then(|| preview.get("approval").map(query_text).unwrap_or_default());
        Ok(asked)
    }

    /// Leaves the check to a service that makes it within its write. For any other, it looks again just before.
    pub async fn bind(&self, request: &mut Request, catalog: &Catalog, approval: String) -> Result<()> {
        if request.declares(catalog, HEADER) {
            request.headers.push((HEADER, approval));
        } else if request.declares(catalog, Operation::DRY_RUN)
            && self.preview(request, catalog, true).await?.get("approval") != Some(&approval.into())
        {
            return Err(Error::new(Code::ConfirmationRequired, format!("{CHANGED}, so nothing was done.")));
        }
        Ok(())
    }
}
