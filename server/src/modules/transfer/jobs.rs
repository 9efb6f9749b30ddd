//! An import as a unit of work: of files, or of an upload.

use std::sync::Arc;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::TryStreamExt;
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::{
    import::{Imported, import_sources},
    input::Input,
    module::Transfers,
    options::ImportOptions,
    source::Source,
};
use crate::{
    engine::{Approval, Controls, Engine, Requester, UnitOptions, Work, idempotent},
    modules::files::{FileStream, storage_failure},
    schema::{CHANGED, Code, Error, FileLimits, Object, Result, limits, members_of, sign_in},
};

const OPERATION: &str = "import";

fn nothing_imported(error: Error) -> Error {
    error.during("Nothing was imported")
}

pub async fn import_files(
    engine: &Engine,
    requester: &Requester,
    sources: &[Arc<Source>],
    dry_run: bool,
) -> Result<Imported> {
    let options = UnitOptions { dry_run, ..UnitOptions::new(requester, OPERATION) };
    engine.write(options, |work| async move { import_sources(&work, sources).await }).await.map_err(nothing_imported)
}

async fn answer_import(work: Work, source: &Arc<Source>, controls: &Controls, digest: &[u8]) -> Result<Object> {
    let write = async {
        let Imported { created, updated, unchanged, ignored, changes, effects, notes, is_cut, .. } =
            import_sources(&work, std::slice::from_ref(source)).await?;
        let approval = URL_SAFE_NO_PAD.encode(effects.chain_update(digest).finalize());
        if matches!(&controls.approval, Approval::Given(given) if *given != approval) {
            return Err(Error::new(Code::ConfirmationRequired, format!("{CHANGED}. Check the file again.")));
        }
        let mut result =
            members_of(json!({"created": created, "updated": updated, "unchanged": unchanged, "ignored": ignored}));
        result.extend(members_of(match work.is_rehearsal() {
            true => json!({"dry_run": true, "changes": changes}),
            false => json!({"_change_id": work.change_id()}),
        }));
        result.extend(is_cut.then(|| ("truncated".into(), true.into())));
        result.extend((!notes.is_empty()).then(|| ("_note".into(), notes.join(" ").into())));
        result.extend((controls.approval == Approval::Ask).then(|| ("approval".into(), approval.into())));
        Ok(result)
    };
    idempotent(&work, controls.idempotency_key.as_deref(), &json!([source.entity.name, source.options, digest]), write)
        .await
}

/// The file goes to disk first, so that a slow sender holds no transaction open.
pub async fn import_upload(
    engine: &Engine,
    requester: &Requester,
    entity: &str,
    options: ImportOptions,
    incoming: FileStream,
    controls: Controls,
) -> Result<Map<String, Json>> {
    requester.caller.as_ref().ok_or_else(sign_in)?;
    let (spool, mut incoming) =
        (tempfile::tempfile()?, incoming.admitted(FileLimits { max_bytes: limits::IMPORT_BYTES, accept: Vec::new() })?);
    let source = Source::new(
        &requester.view(engine.registry),
        entity,
        Input::new(spool.try_clone()?),
        (&incoming.name, &incoming.content_type),
        options,
    )?;
    let _permit = engine.module::<Transfers>()?.import_permit()?;
    let (mut file, mut digest) = (tokio::fs::File::from_std(spool), Sha256::new());
    while let Some(chunk) = incoming.chunks.try_next().await? {
        digest.update(&chunk);
        file.write_all(&chunk).await.map_err(storage_failure)?;
    }
    file.flush().await.map_err(storage_failure)?;
    let options = UnitOptions {
        dry_run: controls.dry_run || controls.approval == Approval::Ask,
        ..UnitOptions::new(requester, OPERATION)
    };
    let (source, digest) = (Arc::new(source), digest.finalize());
    engine.write(options, |work| answer_import(work, &source, &controls, &digest)).await.map_err(nothing_imported)
}
