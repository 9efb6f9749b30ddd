//! The tools that make links.

use uuid::Uuid;

use super::{Link, Purpose};
use crate::{
    Cx, Error, File, Result,
    builtin::arguments::Id,
    files::Target,
    input, operation, output,
    transfer::{Export, ImportOptions},
};

/// Get a link, good for 24 hours, that downloads all matching records as a file.
#[operation(access = signed_in, read_only)]
async fn export_records(cx: &Cx, input: Export) -> Result<Link> {
    input.check(&cx.view())?;
    cx.link(Purpose::Export(input)).await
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

/// Get a link and a curl command to upload one file within an hour. With entity alone, it imports the file's records.
/// With entity, field and id, it fills that file field. Without id, or with operation, it gives a handle to pass as
/// the value afterwards.
#[operation(access = signed_in)]
async fn create_upload_link(cx: &Cx, input: CreateUploadLink) -> Result<UploadLink> {
    let upload = |target| Purpose::Upload { target, handle: Uuid::new_v4() };
    let purpose = match (input.entity, input.field, input.id, input.operation, input.import) {
        (Some(entity), None, None, None, options) => Purpose::Import { entity, options: options.unwrap_or_default() },
        (Some(entity), Some(field), id, None, None) => upload(Target::Field { entity, field, id: id.map(|id| id.0) }),
        (None, None, None, Some(operation), None) => upload(Target::Operation(operation)),
        _ => {
            return Err(Error::invalid(
                "Give entity, with import if you like; or entity and field, with id if you like; or operation.",
            ));
        }
    };
    let mut to_pass = None;
    match &purpose {
        Purpose::Import { entity, options } => drop(options.check(&cx.view(), entity)?),
        Purpose::Upload { target, handle } => {
            cx.admission_for(target).await?;
            to_pass = (!matches!(target, Target::Field { id: Some(_), .. })).then_some(*handle);
        }
        _ => {}
    }
    let link = cx.link(purpose).await?;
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
}

/// Get a link, good for 24 hours, to the file in a record's field.
#[operation(access = signed_in, read_only)]
async fn create_download_link(
    cx: &Cx,
    CreateDownloadLink { entity, id, field }: CreateDownloadLink,
) -> Result<DownloadLink> {
    let file = cx.file_in(&entity, &id.0, &field).await?;
    Ok(DownloadLink { link: cx.link(Purpose::Download { entity, id: id.0, field }).await?, file })
}
