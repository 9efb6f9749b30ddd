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
    engine::{Engine, Visitor, budget, effect_of, unconfirmed},
    query::sign_in,
    registry::Operation,
    spelling,
};

type Object = Map<String, Json>;

/// One call to one service.
struct Call<'a> {
    engine: &'a Engine,
    place: (&'a Services, &'a Service),
    sender: Sender<'a>,
    entity: &'a str,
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
        let request = Request::of(operation, entity, arguments)?;
        let catalogue = call.catalogue_for(&request).await?;
        if operation.takes_confirm() && !is_confirmed && !is_dry_run {
            return Err(call.confirmation_request(request, &catalogue).await?);
        }
        let mut result = call.send(&request).await?;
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
    async fn send(&self, request: &Request) -> Result<Object> {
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

    /// Says what would go, from a dry run where the service has them.
    async fn confirmation_request(&self, mut request: Request, catalogue: &Catalogue) -> Result<Error> {
        let service = &self.place.1.name;
        request.query.insert(Operation::DRY_RUN.into(), true.into());
        if request.missing_from(catalogue).is_some() {
            return Ok(unconfirmed(&format!(
                "This would delete from {service}.{}, which gives no preview.",
                self.entity
            )));
        }
        let preview = Json::from(self.send(&request).await?);
        let changes = preview["changes"].as_array().ok_or_else(|| nonsense(self.place.1))?;
        let parts = |change: &Json| {
            ["action", "entity", "id"].map(|part| spelling::excerpt(&crate::value::query_text(&change[part])))
        };
        let writes: Vec<_> = changes.iter().rev().map(parts).collect();
        let effect =
            effect_of(writes.iter().map(|[action, entity, id]| (action.as_str(), entity.as_str(), id.clone())));
        Ok(unconfirmed(&format!("In the service {service} this would {effect}.")))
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
