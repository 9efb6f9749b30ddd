//! The docs page: Swagger UI from the binary, which makes no outside request.

use std::{
    io::{Cursor, Read},
    sync::{Arc, OnceLock},
};

use axum::{Router, body::Bytes, http::header, response::Html, routing::get};
use zip::ZipArchive;

use crate::{
    schema::Result,
    surfaces::http::{Problem, SharedServer},
};

const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";
const FILES: [(&str, &str); 3] =
    [("swagger-ui.css", "text/css"), ("swagger-ui-bundle.js", "text/javascript"), ("favicon-32x32.png", "image/png")];

pub fn router() -> Router<SharedServer> {
    let page = async || ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(include_str!("../../assets/docs.html")));
    let script = async || ([(header::CONTENT_TYPE, "text/javascript")], include_str!("../../assets/docs.js"));
    let router =
        Router::new().route("/docs", get(page)).route("/docs/", get(page)).route("/docs/start.js", get(script));
    FILES.into_iter().fold(router, |router, (name, media_type)| {
        let cache = Arc::new(OnceLock::new());
        let file = move || async move {
            let bytes = cache.get_or_init(|| unpack(name)).clone().map_err(Problem)?;
            Ok::<_, Problem>(([(header::CONTENT_TYPE, media_type)], bytes))
        };
        router.route(&format!("/docs/{name}"), get(file))
    })
}

fn unpack(name: &str) -> Result<Bytes> {
    let mut archive = ZipArchive::new(Cursor::new(utoipa_swagger_ui_vendored::SWAGGER_UI_VENDORED))?;
    let mut bytes = Vec::new();
    archive.by_name(&format!("swagger-ui-5.32.6/dist/{name}"))?.read_to_end(&mut bytes)?;
    Ok(bytes.into())
}
