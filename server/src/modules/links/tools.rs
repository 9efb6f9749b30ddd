//! The tools that make links.

use onefold_macros::{input, operation, output};
use uuid::Uuid;

use super::link::{Link, LinkPurpose, make_link};
use crate::{
    engine::Cx,
    modules::{
        files::{UploadTarget, excerpt_for_model, file_in, limits_for},
        transfer::{Export, ImportOptions},
    },
    schema::{AuthMethod, Error, File, Id, Object, Result},
    sql::{Order, parse_filter},
};

#[output]
pub struct ExportLink {
    #[serde(flatten)]
    link: Link,
    #[serde(flatten)]
    notes: Object,
}

/// Get a short-lived link to all matching records as a file.
#[operation(access = signed_in, read_only)]
async fn export_records(Cx { work }: &Cx, input: Export) -> Result<ExportLink> {
    let view = work.view();
    let (_, select) = input.check(&view)?;
    let filter = parse_filter(&view, select.entity, input.filter.clone())?;
    let note = view.note_on_hidden(&[&filter], select.terms.iter().chain(select.order.iter().flat_map(Order::terms)));
    let notes = note.map(|note| ("_note".into(), note.into())).into_iter().collect();
    Ok(ExportLink { link: make_link(work, LinkPurpose::Export(input)).await?, notes })
}

#[input]
pub struct CreateUploadLink {
    entity: Option<String>,
    field: Option<String>,
    id: Option<Id>,
    operation: Option<String>,
    import: Option<ImportOptions>,
}

#[output]
pub struct UploadLink {
    #[serde(flatten)]
    link: Link,
    /// Replace <path> with the file's.
    curl: String,
    /// What to give as the field's or the argument's value, once the file is uploaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    handle: Option<Uuid>,
}

/// Get a link and a curl command to upload one file. With entity alone, it imports records. With entity, field and id,
/// it fills that field. Without id, or with operation, it gives a handle to pass as the value.
#[operation(access = signed_in, route = "POST /api/v1/upload-links")]
async fn create_upload_link(Cx { work }: &Cx, input: CreateUploadLink) -> Result<UploadLink> {
    let upload = |target| LinkPurpose::Upload { target, handle: Uuid::new_v4() };
    let import = input.import.filter(|options| *options != ImportOptions::default());
    let purpose = match (input.entity, input.field, input.id, input.operation, import) {
        (Some(entity), None, None, None, options) => {
            LinkPurpose::Import { entity, options: options.unwrap_or_default() }
        }
        (Some(entity), Some(field), id, None, None) => {
            upload(UploadTarget::Field { entity, field, id: id.map(|id| id.0) })
        }
        (None, None, None, Some(operation), None) => upload(UploadTarget::Operation(operation)),
        _ => {
            return Err(Error::invalid(
                "Give entity, with import if you like; or entity and field, with id if you like; or operation.",
            ));
        }
    };
    let mut to_pass = None;
    match &purpose {
        LinkPurpose::Import { entity, options } => drop(options.check(&work.view(), entity)?),
        LinkPurpose::Upload { target, handle } => {
            limits_for(work, target).await?;
            to_pass = (!matches!(target, UploadTarget::Field { id: Some(_), .. })).then_some(*handle);
        }
        _ => {}
    }
    let link = make_link(work, purpose).await?;
    // After a final slash curl adds the file's name.
    Ok(UploadLink { curl: format!("curl -gsS --fail-with-body -T '<path>' '{}/'", link.url), link, handle: to_pass })
}

#[input]
pub struct CreateDownloadLink {
    entity: String,
    id: Id,
    field: String,
}

#[output]
pub struct DownloadLink {
    #[serde(flatten)]
    link: Link,
    file: File,
    #[serde(flatten)]
    content: Object,
}

/// Get a short-lived link to the file in a record's field, and its text or image if small.
#[operation(access = signed_in, read_only, route = "POST /api/v1/download-links")]
async fn create_download_link(
    Cx { work }: &Cx,
    CreateDownloadLink { entity, id, field }: CreateDownloadLink,
) -> Result<DownloadLink> {
    let file = file_in(work, &entity, &id.0, &field).await?;
    let is_for_model = work.is_tool_call() || matches!(work.user()?.proof, AuthMethod::Gateway { for_model: true, .. });
    let content = if is_for_model { excerpt_for_model(work.engine(), &file).await? } else { Object::new() };
    Ok(DownloadLink { content, link: make_link(work, LinkPurpose::Download { entity, id: id.0, field }).await?, file })
}
