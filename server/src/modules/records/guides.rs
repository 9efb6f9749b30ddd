//! `get_guide`.

use onefold_macros::{input, operation, output};

use crate::{
    engine::Cx,
    schema::{Error, Result, excerpt},
};

#[input]
pub struct GetGuide {
    topic: String,
}

#[output]
pub struct GuideText {
    topic: String,
    title: String,
    summary: String,
    /// Markdown.
    body: String,
}

/// Read a guide to working with this application.
#[operation(access = signed_in, read_only, route = "GET /api/v1/guides/{topic}")]
async fn get_guide(Cx { work }: &Cx, input: GetGuide) -> Result<GuideText> {
    let view = work.view();
    let Some(guide) = view.registry.guides.iter().find(|guide| guide.topic == input.topic) else {
        return Err(Error::not_found(format!(
            "Unknown topic `{}`. {}",
            excerpt(&input.topic),
            view.registry.guide_index()
        )));
    };
    if let Some(role) = guide.audience.filter(|_| !view.may_read_guide(guide)) {
        return Err(Error::forbidden(format!("This guide is for the role `{role}`.")));
    }
    Ok(GuideText {
        topic: guide.topic.into(),
        title: guide.title.into(),
        summary: guide.summary.into(),
        body: guide.body.into(),
    })
}
