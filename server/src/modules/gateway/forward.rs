//! Carries out a tool's call on an entity or an operation of another service.

use std::sync::Arc;

use onefold_macros::boxed;
use serde_json::Value as Json;

use super::{
    agents::remote_proposal,
    discovery::{Catalog, discover},
    names::qualify,
    operations::calls_operation,
    request::Request,
    services::{Sender, Service, Services},
    wire::{nonsense, send_request},
};
use crate::{
    engine::{Approval, Call, Engine, Module, Remote, budget},
    schema::{CoreTool, Error, Object, Operation, Result, cannot_cross, members_of, sign_in, spelling},
};

/// One call to one service.
pub struct ServiceCall<'a> {
    pub engine: &'a Engine,
    pub place: (&'a Services, &'a Service),
    pub sender: Sender<'a>,
    /// The entity or the operation.
    pub entity: &'a str,
}

impl Services {
    fn split<'a>(&'a self, entity: &'a Json) -> Option<(&'a Service, &'a str)> {
        let (name, entity) = entity.as_str()?.split_once('.')?;
        Some((self.all.iter().find(|service| service.name == name)?, entity))
    }
}

/// The argument that may begin with a service's name.
fn naming_argument(operation: &Operation, arguments: &Json) -> &'static str {
    match operation.tool {
        Some(CoreTool::GetProposal) => "proposal_id",
        Some(CoreTool::CreateUploadLink) if arguments.get("entity").is_none() => "operation",
        tool if calls_operation(tool) => "operation",
        _ => "entity",
    }
}

impl Module for Services {
    fn remote(&self) -> Option<&dyn Remote> {
        (!self.all.is_empty()).then_some(self)
    }
}

impl Remote for Services {
    fn services(&self) -> Arc<[String]> {
        self.all.iter().map(|service| service.name.clone()).collect()
    }

    fn takes(&self, Call { operation, arguments, .. }: &Call) -> bool {
        let steps = arguments["steps"].as_array().into_iter().flatten();
        operation.builtin
            && steps.chain([arguments]).any(|naming| self.split(&naming[naming_argument(operation, naming)]).is_some())
    }

    #[boxed]
    async fn answer(
        &self,
        engine: &Engine,
        Call { requester, operation, arguments, controls }: Call,
    ) -> Result<Object> {
        let (caller, named) = (
            requester.caller.as_deref().ok_or_else(sign_in)?,
            arguments[naming_argument(operation, &arguments)].clone(),
        );
        let (service, entity) = self.split(&named).ok_or_else(|| cannot_cross("A batch (apply_changes)"))?;
        if !caller.reaches_services() {
            return Err(Error::forbidden(
                "A credential that is narrowed to one tenant, or comes from a gateway, reaches no other service.",
            ));
        }
        let sender = Sender { caller, for_model: requester.surface.is_tool() };
        if operation.tool == Some(CoreTool::GetProposal) {
            return remote_proposal(engine, (self, service), sender, entity).await;
        }
        let call = ServiceCall { engine, place: (self, service), sender, entity };
        let offset = arguments["text_offset"].as_u64().unwrap_or_default() as usize;
        let is_of_entity = naming_argument(operation, &arguments) == "entity";
        let (mut request, catalog) = call
            .plan(is_of_entity, |catalog| match calls_operation(operation.tool) {
                true => Request::of_operation(catalog, operation, entity, &arguments, &controls),
                false => Request::of(operation, entity, members_of(arguments.clone()), &controls),
            })
            .await?;
        let asks = controls.approval == Approval::Ask && operation.writes();
        if !controls.dry_run && (asks || (operation.takes_confirm() && !controls.confirm)) {
            return Err(Error::unconfirmed(call.confirmation(&request, &catalog, asks).await?));
        } else if let Approval::Given(approval) = controls.approval {
            call.bind(&mut request, &catalog, approval).await?;
        }
        if request.query.contains_key("purge") && request.declares(&catalog, Operation::CONFIRM) {
            request.query.insert(Operation::CONFIRM.into(), true.into());
        }
        call.admit_agent(&request, &catalog).await?;
        let mut result = if asks { call.preview(&request, &catalog, true).await? } else { call.send(&request).await? };
        match operation.tool {
            Some(CoreTool::GetEntityMeta) => drop(result.insert("name".into(), named.clone())),
            Some(CoreTool::GetRecord) if sender.for_model || offset > 0 => {
                result = budget::fit_foreign_record(result, offset)
            }
            Some(CoreTool::ListRecords) => result = call.page(request, result, "records").await?,
            Some(CoreTool::GetAudit) => result = call.page(request, result, "entries").await?,
            tool if calls_operation(tool)
                && sender.for_model
                && !entity.contains("_run")
                && result.contains_key("run_id") =>
            {
                let note =
                    format!("It has started a run. Follow it with read_operation and {}.get_run_status.", service.name);
                result.entry("_note").or_insert(note.into());
            }
            _ => {}
        }
        if let Some(gate) = engine.modules().find_map(Module::gate).filter(|_| result.contains_key("_untrusted")) {
            gate.on_untrusted(engine, caller).await?;
        }
        qualify(&service.name, operation.tool, controls.dry_run, &mut result);
        Ok(result)
    }
}

impl ServiceCall<'_> {
    pub async fn send(&self, request: &Request) -> Result<Object> {
        send_request(self.engine, self.place, self.sender, request, self.place.0.timeout).await
    }

    /// The request, with what the service offers, if that covers it. A refusal never rests on a remembered document, so
    /// what a service gains can be used at once.
    async fn plan(
        &self,
        is_of_entity: bool,
        make: impl Fn(&Catalog) -> Result<Request>,
    ) -> Result<(Request, Arc<Catalog>)> {
        let (service, entity) = (self.place.1, self.entity);
        let covered = |catalog: Arc<Catalog>| {
            let request = make(&catalog)?;
            if is_of_entity && !catalog.entities.contains_key(entity) {
                let names: Vec<_> = catalog.entities.keys().map(String::as_str).collect();
                return Err(Error::not_found(spelling::unknown(&format!("{} entity", service.name), entity, &names)));
            }
            match request.missing_from(&catalog) {
                Some(missing) => {
                    Err(Error::invalid(format!("The service {} does not offer you {missing}.", service.name)))
                }
                None => Ok((request, catalog)),
            }
        };
        match service.remembered(self.sender).map(covered) {
            Some(Ok(planned)) => Ok(planned),
            _ => covered(discover(self.engine, self.place, self.sender).await?.0),
        }
    }

    /// Only the service can make a cursor, so a page that is too large for a model is asked for again, shorter.
    async fn page(&self, mut request: Request, mut page: Object, list: &str) -> Result<Object> {
        let items =
            |page: &Object| page.get(list).and_then(|items| serde_json::from_value::<Vec<Object>>(items.clone()).ok());
        let mut fitting = items(&page).ok_or_else(|| nonsense(self.place.1))?;
        let found = fitting.len();
        if !self.sender.for_model {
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
