//! A route of the library's own, and the library inside another service.

use onefold::{
    axum::{Extension, Router, routing::get},
    prelude::*,
};

/// Says how many authors there are, to anyone.
pub fn routes() -> Router {
    Router::new().route("/authors", get(count_authors))
}

async fn count_authors(Extension(instance): Extension<Instance>) -> String {
    let page = instance.anonymous().call("list_records", json!({"entity": "author", "count": true})).await;
    page.map_or_else(|error| error.to_string(), |page| page["total"].to_string())
}

/// A service with a page of its own, and the library's routes.
pub async fn service(flags: Vec<String>) -> Result<(Router, Instance)> {
    let (routes, instance) = crate::app().mount(flags).await?;
    Ok((Router::new().route("/hello", get(async || "hello")).merge(routes), instance))
}
