//! An import as a unit of work: of files, or of an upload.

use std::sync::Arc;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};
use tokio::{io::AsyncWriteExt, sync::SemaphorePermit};
use uuid::Uuid;

use super::{
    import::{Imported, import_sources},
    input::Input,
    module::Transfers,
    options::ImportOptions,
    rows::sample,
    source::Source,
};
use crate::{
    engine::{Approval, Controls, Engine, Next, Requester, UnitOptions, Work, first_notes, idempotent, pass_gate},
    modules::{
        approvals::{Draft, Proposal, Request, apply, note_request, propose},
        files::{FileStream, Storage, discard_file, storage_failure, store_loose_file},
    },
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
        let Imported { created, updated, unchanged, ignored, changes, effects, mut notes, more_changes, .. } =
            import_sources(&work, std::slice::from_ref(source)).await?;
        work.settle().await?;
        pass_gate(&work, Next::Commit).await?;
        notes.extend(first_notes(&work));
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
        if more_changes > 0 {
            result.extend(members_of(json!({"truncated": true, "more_changes": more_changes})));
        }
        result.extend((!notes.is_empty()).then(|| ("_note".into(), notes.join(" ").into())));
        result.extend((controls.approval == Approval::Ask).then(|| ("approval".into(), approval.into())));
        Ok(result)
    };
    idempotent(&work, controls.idempotency_key.as_deref(), &json!([source.entity.name, source.options, digest]), write)
        .await
}

/// What a proposal keeps of an import, beside its file.
#[derive(Serialize, Deserialize)]
struct Proposed {
    entity: String,
    options: ImportOptions,
    name: String,
    content_type: String,
    digest: Vec<u8>,
    idempotency_key: Option<String>,
}

/// The file goes to disk first, so that a slow sender holds no transaction open. Gives its digest too.
async fn spool<'a>(
    engine: &'a Engine,
    requester: &Requester,
    (entity, mut options): (&str, ImportOptions),
    incoming: FileStream,
) -> Result<(Arc<Source>, Vec<u8>, SemaphorePermit<'a>)> {
    requester.caller.as_ref().ok_or_else(sign_in)?;
    let (spool, mut incoming) =
        (tempfile::tempfile()?, incoming.admitted(FileLimits { max_bytes: limits::IMPORT_BYTES, accept: Vec::new() })?);
    options.encoding = options.encoding.or(incoming.charset.map(|charset| charset.name().to_owned()));
    let source = Source::new(
        &requester.view(engine.registry),
        entity,
        Input::new(spool.try_clone()?),
        (&incoming.name, &incoming.content_type),
        options,
    )?;
    let permit = engine.module::<Transfers>()?.import_permit()?;
    let (mut file, mut digest) = (tokio::fs::File::from_std(spool), Sha256::new());
    while let Some(chunk) = incoming.chunks.try_next().await? {
        digest.update(&chunk);
        file.write_all(&chunk).await.map_err(storage_failure)?;
    }
    file.flush().await.map_err(storage_failure)?;
    Ok((source.into(), digest.finalize().to_vec(), permit))
}

pub async fn import_upload(
    engine: &Engine,
    requester: &Requester,
    entity: &str,
    options: ImportOptions,
    incoming: FileStream,
    controls: Controls,
) -> Result<Map<String, Json>> {
    let mut outcome = import_or_propose(engine, requester, (entity, options), incoming, controls).await;
    requester.mark_untrusted(engine, &mut outcome, |result| result).await?;
    outcome
}

/// For a person who is asked to approve: how the file is read, whether or not it can be imported.
async fn with_sample(mut outcome: Result<Object>, source: Arc<Source>) -> Result<Object> {
    let sample = tokio::task::spawn_blocking(move || sample(&source)).await?;
    match &mut outcome {
        Ok(result) => drop(result.insert("sample".into(), sample)),
        Err(error) => error.add_member("sample".into(), sample),
    }
    outcome
}

async fn import_or_propose(
    engine: &Engine,
    requester: &Requester,
    (entity, options): (&str, ImportOptions),
    incoming: FileStream,
    controls: Controls,
) -> Result<Object> {
    let content_type = incoming.content_type.clone();

    let (source, digest, _permit) = spool(engine, requester, (entity, options), incoming).await?;
    let options = UnitOptions {
        dry_run: controls.dry_run || controls.approval == Approval::Ask,
        ..UnitOptions::new(requester, OPERATION)
    };

    let proposed = Proposed {
        entity: entity.into(),
        options: source.options.clone(),
        name: source.name.clone(),
        content_type,
        digest: digest.clone(),
        idempotency_key: controls.idempotency_key.clone(),
    };
    let request = || Request::Import(json!(proposed));
    let job = |work| async {
        note_request(&work, request).await?;
        answer_import(work, &source, &controls, &digest).await
    };
    match engine.write(options, job).await {
        Err(error) if error.needs_proposal() => {}
        outcome if controls.approval == Approval::Ask => {
            return with_sample(outcome.map_err(nothing_imported), source.clone()).await;
        }
        outcome => return outcome.map_err(nothing_imported),
    }
    let (user_id, file) =
        (requester.caller.as_ref().map(|caller| caller.id), FileStream::from_reader("", source.input.reader()?));
    let file = store_loose_file(engine, Uuid::new_v4(), user_id, file).await?;
    let draft = Draft { entity: Some(entity.into()), file_id: Some(file.id), ..Draft::new(options, request()) };
    let answer = Box::pin(propose(engine, draft, job)).await.map_err(nothing_imported);
    // Unless the proposal has taken it.
    discard_file(engine, file.id).await?;
    Err(answer?)
}

/// Takes what [`import_upload`] has proposed.
pub async fn import_approved(
    engine: &Engine,
    requester: &Requester,
    proposal: &Proposal,
    proposed: Json,
    file_id: Option<Uuid>,
) -> Result<()> {
    let Proposed { entity, options, name, content_type, idempotency_key, .. } = serde_json::from_value(proposed)?;
    let chunks = engine.module::<Storage>()?.get(file_id.unwrap_or_default()).await?;
    let (source, digest, _permit) = spool(
        engine,
        requester,
        (&entity, options),
        FileStream { name, content_type, charset: None, size: None, chunks },
    )
    .await?;
    let controls = Controls { idempotency_key, ..Controls::default() };
    let job = |work| answer_import(work, &source, &controls, &digest);
    apply(engine, proposal, UnitOptions::new(requester, OPERATION), job, |result| Json::Object(result.clone()))
        .await
        .map(drop)
}
