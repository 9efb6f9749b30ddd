//! Carries out a generic tool's call on an entity of another service.

use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::{
    Sender, Service, Services,
    discovery::Catalogue,
    names,
    request::{Request, cannot_cross},
    wire::nonsense,
};
use crate::{
    Code, Error, Result,
    engine::{Approval, Engine, Visitor, budget},
    query::sign_in,
    registry::Operation,
    spelling,
};

type Object = Map<String, Json>;

/// One call to one service.
pub(super) struct Call<'a> {
    engine: &'a Engine,
    pub place: (&'a Services, &'a Service),
    sender: Sender<'a>,
    pub entity: &'a str,
}

impl Services {
    fn split<'a>(&'a self, entity: &'a Json) -> Option<(&'a Service, &'a str)> {
        let (name, entity) = entity.as_str()?.split_once('.')?;
        Some((self.all.iter().find(|service| service.name == name)?, entity))
    }

    /// Whether the call is about an entity of one of them.
    pub fn take(&self, operation: &Operation, arguments: &Object) -> bool {
        let steps = arguments.get("steps").and_then(Json::as_array).into_iter().flatten().map(|step| &step["entity"]);
        operation.builtin && arguments.get("entity").into_iter().chain(steps).any(|entity| self.split(entity).is_some())
    }

    /// Says so where a call has failed because it reached for another service.
    pub fn explain(&self, operation: &Operation, error: Error) -> Error {
        let is_join = self.all.iter().any(|service| error.detail().contains(&format!(" field `{}`.", service.name)));
        match error.code() {
            Code::Invalid if is_join => cannot_cross("A join, in a filter, a sort, a group or an expansion,"),
            Code::NotFound if operation.builtin && operation.name == "undo_changes" => {
                let detail = format!("{} An undo cannot cross services.", error.detail());
                error.saying(detail)
            }
            _ => error,
        }
    }
}

impl Engine {
    pub(crate) async fn forward(
        &self,
        services: &Services,
        visitor: &Visitor,
        operation: &Operation,
        mut arguments: Object,
        approval: Approval,
    ) -> Result<Object> {
        let caller = visitor.caller.as_deref().ok_or_else(sign_in)?;
        let named = arguments.get("entity").cloned().unwrap_or_default();
        let (service, entity) = services.split(&named).ok_or_else(|| cannot_cross("A batch (apply_changes)"))?;
        if !caller.reaches_services() {
            return Err(Error::forbidden(
                "A credential that is narrowed to one tenant, or comes from a gateway, reaches no other service.",
            ));
        }
        let sender = Sender { caller, for_model: visitor.surface.is_tool() };
        let call = Call { engine: self, place: (services, service), sender, entity };
        let is_dry_run = arguments.get(Operation::DRY_RUN).is_some_and(|flag| flag == true);
        let is_confirmed = arguments.shift_remove(Operation::CONFIRM).is_some_and(|flag| flag == true);
        let offset = arguments.get("text_offset").and_then(Json::as_u64).unwrap_or_default() as usize;
        let mut request = Request::of(operation, entity, arguments)?;
        let catalogue = call.catalogue_for(&request).await?;
        let asks = approval == Approval::Ask && operation.writes();
        if !is_dry_run && (asks || (operation.takes_confirm() && !is_confirmed)) {
            return Err(call.confirmation_request(&request, &catalogue, asks).await?);
        } else if let Approval::Given(approval) = approval {
            call.bind(&mut request, &catalogue, approval).await?;
        }
        if request.query.contains_key("purge") && request.declares(&catalogue, Operation::CONFIRM) {
            request.query.insert(Operation::CONFIRM.into(), true.into());
        }
        let mut result =
            if asks { call.preview(&request, &catalogue, true).await? } else { call.send(&request).await? };
        match operation.name {
            "get_entity_meta" => drop(result.insert("name".into(), named.clone())),
            "get_record" if visitor.surface.is_tool() || offset > 0 => {
                result = budget::fit_foreign_record(result, offset)
            }
            "list_records" => result = call.page(request, result, "records", visitor).await?,
            "get_audit" => result = call.page(request, result, "entries", visitor).await?,
            _ => {}
        }
        names::qualify(&service.name, operation.name, is_dry_run, &mut result);
        Ok(if visitor.surface.is_tool() { budget::fit_result(result) } else { result })
    }
}

impl Call<'_> {
    pub async fn send(&self, request: &Request) -> Result<Object> {
        self.engine.send(self.place, self.sender, request, self.place.0.timeout).await
    }

    /// What the service offers, if that covers the request. A refusal never rests on a remembered document, so
    /// what a service gains can be used at once.
    async fn catalogue_for(&self, request: &Request) -> Result<Arc<Catalogue>> {
        let (service, entity) = (self.place.1, self.entity);
        let covers = |catalogue: &Arc<Catalogue>| {
            catalogue.entities.contains_key(entity) && request.missing_from(catalogue).is_none()
        };
        if let Some(catalogue) = service.remembered(self.sender).filter(covers) {
            return Ok(catalogue);
        }
        let (catalogue, _) = self.engine.discover(self.place, self.sender).await?;
        if !catalogue.entities.contains_key(entity) {
            let names: Vec<_> = catalogue.entities.keys().map(String::as_str).collect();
            return Err(Error::not_found(spelling::unknown(&format!("{} entity", service.name), entity, &names)));
        }
        match request.missing_from(&catalogue) {
            Some(missing) => Err(Error::invalid(format!("The service {} does not offer you {missing}.", service.name))),
            None => Ok(catalogue),
        }
    }

    /// Only the service can make a cursor, so a page that is too large for a model is asked for again, shorter.
    async fn page(&self, mut request: Request, mut page: Object, list: &str, visitor: &Visitor) -> Result<Object> {
        let items =
            |page: &Object| page.get(list).and_then(|items| serde_json::from_value::<Vec<Object>>(items.clone()).ok());
        let mut fitting = items(&page).ok_or_else(|| nonsense(self.place.1))?;
        let found = fitting.len();
        if !visitor.surface.is_tool() {
            return Ok(page);
        }
        budget::fit_page(&mut fitting, |item| item);
        if fitting.len() < found {
            match &mut request.body {
                Some(body) => body["limit"] = fitting.len().into(),
                None => drop(request.query.insert("limit".into(), fitting.len().into())),
            }
            page = self.send(&request).await?;
        }
        page.extend(budget::page_note(list, fitting.len(), found).map(|note| ("_note".into(), note.into())));
        Ok(page)
    }
}
