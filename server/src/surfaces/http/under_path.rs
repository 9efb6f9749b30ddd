//! Serves the routes under the path of the public URL. They, and their pages, are written as if at the root.

use axum::{
    Router,
    body::{Body, HttpBody},
    http::{HeaderValue, header},
    middleware,
    response::Response,
    routing::any_service,
};

/// `outside` are the routes that stay at the root of the host. With `takes_rest` so do all, for probes that come direct.
pub fn under_path(routes: Router, path: &str, outside: &[String], takes_rest: bool) -> Router {
    let prefix = path.to_owned();
    let routes = routes.layer(middleware::map_response(move |response| prefixed(prefix.clone(), response)));
    let nested = Router::new().nest_service(path, routes.clone());
    let nested = outside.iter().fold(nested, |nested, route| nested.route(route, any_service(routes.clone())));
    if takes_rest { nested.fallback_service(routes) } else { nested }
}

/// Puts the path before the addresses that start with a slash: of a redirect or a new record, and in a page.
async fn prefixed(path: String, response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    let location = head.headers.get(header::LOCATION).and_then(|location| location.to_str().ok());
    let location = location.filter(|location| location.starts_with('/') && !location.starts_with("//"));
    let location = location.and_then(|location| HeaderValue::from_str(&format!("{path}{location}")).ok());
    if let Some(location) = location {
        head.headers.insert(header::LOCATION, location);
    }

    // Ours have a policy, and no download is a page. Users' text in one has no quotation mark that is not escaped.
    let is_own_page =
        head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
            && head.headers.contains_key(header::CONTENT_SECURITY_POLICY)
            && !head.headers.contains_key(header::CONTENT_DISPOSITION);
    if !is_own_page || body.size_hint().exact().is_none() {
        return Response::from_parts(head, body);
    }
    let page = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let page = ["href", "src", "action", "data-root"]
        .iter()
        .fold(String::from_utf8_lossy(&page).into_owned(), |page, name| {
            page.replace(&format!(" {name}=\"/"), &format!(" {name}=\"{path}/"))
        });
    head.headers.remove(header::CONTENT_LENGTH);
    Response::from_parts(head, Body::from(page))
}
