//! Learns from a service's OpenAPI document what one caller can do there.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, PoisonError},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::{
    operations::Offered,
    request::Request,
    services::{Sender, Service, Services, is_name},
    wire::{nonsense, send_request},
};
use crate::{
    engine::Engine,
    schema::{Caller, Result, Scope, excerpt},
};

pub const ENTITIES: &str = "/api/v1/entities/";
/// A listing waits no longer than this for a service, so one that is slow costs the others little.
const MOST_WAIT: Duration = Duration::from_secs(3);
const KEPT: Duration = Duration::from_secs(10);
const MOST_REMEMBERED: usize = 200;

const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
/// The routes for which the gateway has tools of its own, or which only list what it has found.
const OWN_TOOLS: [&str; 7] =
    ["entities", "audit", "proposals", "upload-links", "download-links", "services", "describe"];
/// Parameters that count for one operation, and bytes in the name of one.
const PARAMETERS: usize = 64;

pub type Asker = (Uuid, Scope, [bool; 2]);
pub type Remembered = (Instant, Arc<Catalog>);

pub struct Catalog {
    pub version: String,
    /// Each entity's description.
    pub entities: BTreeMap<String, String>,
    /// By their ids.
    pub operations: BTreeMap<String, Offered>,
    /// The parameters of each route, such as `GET /api/v1/entities/note/{}`, in lower case.
    routes: BTreeMap<String, BTreeSet<String>>,
}

/// What one service has for a caller.
pub struct ServiceOffer<'a> {
    pub service: &'a Service,
    pub outcome: Result<(Arc<Catalog>, Json)>,
}

impl Catalog {
    fn read(document: &Json) -> Option<Self> {
        let (mut entities, mut routes, mut operations) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (path, item) in document["paths"].as_object()? {
            let has_own_tool = path
                .strip_prefix("/api/v1/")
                .and_then(|rest| rest.split('/').next())
                .is_some_and(|first| OWN_TOOLS.contains(&first));
            let entity =
                path.strip_prefix(ENTITIES).and_then(|rest| rest.split('/').next()).filter(|name| is_name(name));
            if let Some(name) = entity {
                let about = document["components"]["schemas"][name]["description"].as_str().unwrap_or_default();
                entities.entry(name.to_owned()).or_insert_with(|| about.chars().take(420).collect());
            }
            let pattern: Vec<_> = path.split('/').map(|part| if part.starts_with('{') { "{}" } else { part }).collect();
            for (method, operation) in
                METHODS.into_iter().filter_map(|method| Some((method, item.get(method.to_lowercase())?)))
            {
                let parameters =
                    [item, operation].into_iter().filter_map(|holder| holder["parameters"].as_array()).flatten();
                let parameters: Vec<_> = parameters
                    .take(PARAMETERS)
                    .map(|parameter| {
                        parameter["$ref"]
                            .as_str()
                            .and_then(|place| document.pointer(place.strip_prefix('#')?))
                            .unwrap_or(parameter)
                    })
                    .collect();
                let names =
                    parameters.iter().filter_map(|each| each["name"].as_str()).filter(|name| name.len() <= PARAMETERS);
                routes.insert(format!("{method} {}", pattern.join("/")), names.map(str::to_lowercase).collect());
                let id = operation["operationId"].as_str().filter(|id| !has_own_tool && id.len() <= PARAMETERS);
                operations.extend(id.and_then(|id| {
                    Some((id.to_owned(), Offered::read(document, (method, path), operation, &parameters)?))
                }));
            }
        }
        Some(Self {
            version: excerpt(document["info"]["version"].as_str().unwrap_or_default()),
            entities,
            operations,
            routes,
        })
    }

    pub(super) fn parameters(&self, method: &str, pattern: &str) -> Option<&BTreeSet<String>> {
        self.routes.get(&format!("{method} {pattern}"))
    }

    pub fn actions(&self, entity: &str, held: Scope) -> Vec<String> {
        let routes = [
            ("read", "GET", "", Scope::Read),
            ("create", "POST", "", Scope::Write),
            ("update", "PATCH", "/{}", Scope::Write),
            ("delete", "DELETE", "/{}", Scope::Delete),
            ("restore", "POST", "/{}/restore", Scope::Write),
        ];
        let offered = routes.into_iter().filter(|(_, method, rest, scope)| {
            held >= *scope && self.parameters(method, &format!("{ENTITIES}{entity}{rest}")).is_some()
        });
        offered.map(|(action, ..)| action.to_owned()).collect()
    }
}

impl ServiceOffer<'_> {
    /// The operations that the gateway passes on: each with its method, its path and its id here.
    pub fn operations(&self) -> Vec<(&String, String, String, &Json)> {
        let (name, document) = (&self.service.name, self.outcome.as_ref().ok().map(|(_, document)| document));
        let paths = document.and_then(|document| document["paths"].as_object()).into_iter().flatten();
        let is_passed_on = |rest: &&str| !["/files/", "/-/import", "/-/export"].iter().any(|part| rest.contains(part));
        let paths = paths
            .filter_map(|(path, item)| Some((path.strip_prefix(ENTITIES).filter(is_passed_on)?, item.as_object()?)));
        let operations = paths.flat_map(|(rest, item)| {
            item.iter().filter(|(method, _)| METHODS.contains(&method.to_uppercase().as_str())).map(
                move |(method, operation)| {
                    let id =
                        operation["operationId"].as_str().map_or_else(|| format!("{method}:{rest}"), str::to_owned);
                    (method, format!("{ENTITIES}{name}.{rest}"), format!("{name}.{id}"), operation)
                },
            )
        });
        let own = self.outcome.iter().flat_map(|(catalog, document)| {
            catalog.operations.iter().filter_map(move |(id, offered)| {
                let (method, operation) =
                    document["paths"][&offered.path].as_object()?.get_key_value(&offered.method.to_lowercase())?;
                Some((method, format!("{}{}", self.service.url, offered.path), format!("{name}.{id}"), operation))
            })
        });
        operations.chain(own).collect()
    }
}

impl Sender<'_> {
    fn asker(self) -> Asker {
        (self.caller.id, self.caller.scope, [self.for_model, self.caller.is_agent])
    }
}

impl Service {
    pub(super) fn remembered(&self, sender: Sender<'_>) -> Option<Arc<Catalog>> {
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.get(&sender.asker()).filter(|(at, _)| at.elapsed() < KEPT).map(|(_, catalog)| catalog.clone())
    }
}

/// Reads the document anew. It is asked for with the caller's token, so it may differ for each.
pub async fn discover(
    engine: &Engine,
    (services, service): (&Services, &Service),
    sender: Sender<'_>,
) -> Result<(Arc<Catalog>, Json)> {
    let request =
        Request { scope: sender.caller.scope, ..Request::new("GET", "/api/v1/openapi.json".into(), Map::new()) };
    let document =
        Json::from(send_request(engine, (services, service), sender, &request, MOST_WAIT.min(services.timeout)).await?);
    let catalog = Arc::new(Catalog::read(&document).ok_or_else(|| nonsense(service))?);
    let mut known = service.known.lock().unwrap_or_else(PoisonError::into_inner);
    known.retain(|_, (at, _)| at.elapsed() < KEPT);
    if known.len() < MOST_REMEMBERED {
        known.insert(sender.asker(), (Instant::now(), catalog.clone()));
    }
    Ok((catalog, document))
}

/// Asks all the services that the caller reaches, at once.
pub async fn survey_services<'a>(
    engine: &'a Engine,
    caller: Option<&Caller>,
    for_model: bool,
) -> Vec<ServiceOffer<'a>> {
    let Some((services, caller)) =
        engine.module::<Services>().ok().zip(caller.filter(|caller| caller.reaches_services()))
    else {
        return Vec::new();
    };
    join_all(services.all.iter().map(async |service| ServiceOffer {
        service,
        outcome: discover(engine, (services, service), Sender { caller, for_model }).await,
    }))
    .await
}
