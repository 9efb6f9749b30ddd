//! Shows what a write would do in another service, and binds the write to that.

use serde_json::{Map, Value as Json};

use super::{discovery::Catalogue, forward::Call, request::Request, wire::nonsense};
use crate::{
    Code, Error, Result,
    engine::{Approval, CHANGED, effect_of},
    identity::secrets::digest,
    registry::Operation,
    spelling::excerpt,
    value::query_text,
};

const HEADER: &str = "onefold-approval";

impl Call<'_> {
    /// Each change of a dry run, as its action, entity and id.
    fn writes_in(&self, preview: &Map<String, Json>) -> Result<Vec<[String; 3]>> {
        let changes = preview.get("changes").and_then(Json::as_array).ok_or_else(|| nonsense(self.place.1))?;
        Ok(changes.iter().map(|change| ["action", "entity", "id"].map(|part| query_text(&change[part]))).collect())
    }

    /// A dry run. Where one `asks` it has an approval: the service's own, or else one that the gateway checks.
    pub async fn preview(&self, request: &Request, catalogue: &Catalogue, asks: bool) -> Result<Map<String, Json>> {
        let (mut request, service_binds) = (request.clone(), request.declares(catalogue, HEADER));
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
    pub async fn confirmation_request(&self, request: &Request, catalogue: &Catalogue, asks: bool) -> Result<Error> {
        let service = &self.place.1.name;
        let (consequence, approval) = if request.declares(catalogue, Operation::DRY_RUN) {
            let preview = self.preview(request, catalogue, asks).await?;
            let writes: Vec<_> =
                self.writes_in(&preview)?.iter().map(|write| write.each_ref().map(|part| excerpt(part))).collect();
            let effect = effect_of(
                writes.iter().rev().map(|[action, entity, id]| (action.as_str(), entity.as_str(), id.clone())),
            );
            (format!("In the service {service} this would {effect}."), preview.get("approval").map(query_text))
        } else {
            (format!("This would delete from {service}.{}, which gives no preview.", self.entity), None)
        };
        let question = Error::unconfirmed(consequence);
        Ok(if asks { question.with_approval(approval.unwrap_or_default()) } else { question })
    }

    /// Leaves the check to a service that makes it within its write. For any other, it looks again just before.
    pub async fn bind(&self, request: &mut Request, catalogue: &Catalogue, approval: String) -> Result<()> {
        if request.declares(catalogue, HEADER) {
            request.headers.push((HEADER, approval));
        } else if request.declares(catalogue, Operation::DRY_RUN)
            && self.preview(request, catalogue, true).await?.get("approval") != Some(&approval.into())
        {
            return Err(Error::new(Code::ConfirmationRequired, format!("{CHANGED}, so nothing was done.")));
        }
        Ok(())
    }
}
