//! What a model is given of a file itself: the start of a text, or a small image.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::{Value as Json, json};
use tokio::io::AsyncReadExt;

use super::handlers::open_file;
use crate::{
    engine::{Engine, budget::FILL},
    schema::{File, Object, Result, members_of},
};

/// The types that models take.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

fn is_text(kind: &str) -> bool {
    kind.starts_with("text/")
        || ["json", "jsonl", "xml", "yaml"].iter().any(|ending| kind.rsplit(['/', '+']).next() == Some(ending))
}

/// `text` or `image`, and a `_note` where that is not all of it.
pub async fn excerpt_for_model(engine: &Engine, file: &File) -> Result<Object> {
    let (is_image, most) = (IMAGES.contains(&file.content_type.as_str()), FILL as u64);
    if is_image && file.size > most / 4 * 3 {
        return Ok(members_of(json!({"_note": "The image is too large to show here. Give the person the link."})));
    } else if !is_image && !is_text(&file.content_type) {
        return Ok(Object::new());
    }
    let mut bytes = Vec::new();
    open_file(engine, file).await?.take(most).read_to_end(&mut bytes).await?;
    if is_image {
        return Ok(members_of(json!({"image": STANDARD.encode(bytes)})));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    let mut text =
        std::io::read_to_string(decoder.encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes.as_slice()))?;
    let length = text.len();
    // Escapes count too.
    while Json::from(text.as_str()).to_string().chars().count() > FILL {
        text.truncate(text.floor_char_boundary(text.len() / 8 * 7));
    }
    let is_cut = file.size > most || text.len() < length;
    let note = is_cut.then(|| ("_note".into(), "This is only the start of the text. The link gives all of it.".into()));
    Ok([("text".into(), text.into())].into_iter().chain(note).collect())
}
