//! Puts the surfaces together.

use axum::{
    Extension, Router,
    extract::{Request, State},
    middleware::{self, Next},
};

use super::instance::Instance;
use crate::{
    schema::Result,
    surfaces::{
        self, console, health,
        http::{
            HttpSettings, Server, SharedServer, admit, authenticate, cors, limit_anonymous, observe, under_path,
            wrong_method,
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
    let api = rest::router(&server)
        .layer(middleware::from_fn_with_state(server.clone(), authenticate))
        .method_not_allowed_fallback(wrong_method)
        .layer(cors(&server.settings.origins()));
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
            observe(&server, request, |request| admit(&server, request, next)).await
        },
    );
    let docs = Router::new();
    #[cfg(feature = "swagger-ui")]
    let docs = docs.merge(surfaces::docs::router());
    let bounded = docs
        .merge(api)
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
    let routes = bounded.layer(admitted).merge(exempt.layer(observed));
    Ok(if path.is_empty() { routes } else { under_path(routes, &path, &discovery, stands_alone) })
}
