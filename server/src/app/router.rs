//! Puts the surfaces together.

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::{Request, State},
    middleware::{self, Next},
};
use tower_http::cors::CorsLayer;

use super::instance::Instance;
use crate::{
    schema::Result,
    surfaces::{
        self, console, health,
        http::{
            HttpSettings, Server, SharedServer, admit, authenticate_any_origin, cors, limit_anonymous, observe,
            under_path, wrong_method,
        },
        mcp, pages, rest,
    },
};

/// Only a router that stands alone answers the paths that it does not know.
pub fn all_routes(
    instance: &Instance,
    own_routes: Router,
    settings: HttpSettings,
    stands_alone: bool,
) -> Result<Router> {
    let server = Server::new(instance.engine.clone(), settings);
    let sign_in = surfaces::oauth::router(&server.settings)
        .merge(pages::router())
        .layer(middleware::from_fn_with_state(server.clone(), limit_anonymous));
    // Each is one layer, since axum clones all that is under a layer for each request.
    let observed = middleware::from_fn_with_state(
        server.clone(),
        async |State(server): State<SharedServer>, request: Request, next: Next| {
            observe(&server, request, |request| next.run(request)).await
        },
    );
    let admitted = middleware::from_fn_with_state(
        server.clone(),
        async |State(server): State<SharedServer>, request: Request, next: Next| {
            observe(&server, request, |request| admit(&server, request, |request| next.run(request))).await
        },
    );
    let signed_in = middleware::from_fn_with_state(
        Arc::new((server.clone(), cors(&server.settings.origins()))),
        async |State(shared): State<Arc<(SharedServer, CorsLayer)>>, request: Request, next: Next| {
            let (server, cors) = &*shared;
            let sign_in = |request| authenticate_any_origin(server, cors, request, next);
            observe(server, request, |request| admit(server, request, sign_in)).await
        },
    );
    let api =
        rest::router(&server).method_not_allowed_fallback(wrong_method).layer(signed_in).with_state(server.clone());
    let docs = Router::new();
    #[cfg(feature = "swagger-ui")]
    let docs = docs.merge(surfaces::docs::router());
    let bounded = docs
        .merge(sign_in)
        .merge(console::router(&server))
        .merge(surfaces::links::router())
        .with_state(server.clone())
        .merge(mcp::router(server.clone())?)
        .method_not_allowed_fallback(wrong_method);
    let (path, discovery) = (server.settings.path().to_owned(), surfaces::oauth::discovery_routes(&server.settings));
    let exempt = health::router().with_state(server).method_not_allowed_fallback(wrong_method);
    let exempt = exempt.merge(own_routes.layer(Extension(instance.clone())));
    let exempt = if stands_alone { exempt.fallback(pages::not_found) } else { exempt };
    let routes = bounded.layer(admitted).merge(api).merge(exempt.layer(observed));
    Ok(if path.is_empty() { routes } else { under_path(routes, &path, &discovery, stands_alone) })
}
