//! The `proposal` commands. They decide as the first admin.

use clap::Subcommand;
use serde_json::Value as Json;
use uuid::Uuid;

use super::say;
use crate::{
    engine::{Engine, Surface},
    modules::{
        approvals::Status,
        identity::as_operator,
        inbox::{Shown, Summary, approve, list_proposals, reject, show_proposal},
    },
    schema::{Code, Error, Result},
};

#[derive(Subcommand)]
pub enum ProposalCommand {
    /// List the pending proposals, newest first
    List {
        /// List those that have ended instead
        #[arg(long)]
        ended: bool,
    },
    /// Show why a proposal waits, and what it would change
    Show { id: Uuid },
    /// Approve a proposal, and apply it if it would still do just that
    Approve { id: Uuid },
    /// Reject a proposal
    Reject {
        id: Uuid,
        /// What the proposer is told
        #[arg(long, default_value = "")]
        reason: String,
    },
}

/// An agent has written much of this, and must not be able to move the cursor or turn the text round.
fn print(line: &str) {
    let shown =
        line.chars().map(|c| if matches!(c, '"' | '\'' | '\\') { c.to_string() } else { c.escape_debug().to_string() });
    say(shown.collect::<String>());
}

fn heading(Summary { proposal_id, status, operation, entity, proposer, client, created_at, .. }: &Summary) -> String {
    let (entity, client) =
        (entity.as_ref().map(|entity| format!(" {entity}")), client.as_ref().map(|client| format!(" ({client})")));
    let (entity, client, time) =
        (entity.unwrap_or_default(), client.unwrap_or_default(), created_at.format("%Y-%m-%d %H:%M UTC"));
    format!("{proposal_id}  {status}  {operation}{entity}  {proposer}{client}  {time}")
}

fn difference(change: &Json) -> Vec<String> {
    let [action, entity, id] = ["action", "entity", "id"].map(|part| change[part].as_str().unwrap_or_default());
    // A new record's id is not yet the one that it will get.
    let label = change["label"].as_str().map(|label| format!(" ({label})")).unwrap_or_default();
    let mut lines = vec![if action == "create" {
        format!("create {entity}{label}")
    } else {
        format!("{action} {entity} {id}{label}")
    }];
    let (before, after) = (&change["before"], &change["after"]);
    for (name, value) in after.as_object().or(before.as_object()).into_iter().flatten() {
        match action {
            "update" => lines.push(format!("  {name}: {} -> {value}", before[name])),
            _ => lines.extend((!value.is_null()).then(|| format!("  {name}: {value}"))),
        }
    }
    let secrets = change["secrets"].as_array().into_iter().flatten().filter_map(Json::as_str);
    lines.into_iter().chain(secrets.map(|name| format!("  {name}: a secret is written"))).collect()
}

fn describe(shown: &Shown) -> Vec<String> {
    let mut lines = vec![heading(&shown.summary)];
    lines.extend(
        shown
            .reasons
            .iter()
            .map(|why| format!("Why: {}{}", why.text, if why.is_approved { " (approved)" } else { "" })),
    );
    lines.extend(shown.approved_by.iter().map(|email| format!("Approved by: {email}")));
    lines.extend(shown.rejected_by.iter().map(|email| format!("Rejected by: {email}")));
    lines.extend(shown.reason.iter().map(|reason| format!("Reason: {reason}")));
    lines.extend(shown.change_id.map(|id| format!("Change: {id}")));
    lines.extend(shown.notes.iter().map(|note| format!("Note: {note}")));
    lines.extend(
        shown
            .calls
            .iter()
            .map(|call| format!("call {} {}", call["operation"].as_str().unwrap_or_default(), call["arguments"])),
    );
    lines.extend(shown.changes.iter().flat_map(difference));
    lines.extend(shown.more.iter().map(|more| format!("{} {} more {} records", more.action, more.count, more.entity)));
    lines
}

pub async fn run(engine: &Engine, command: ProposalCommand) -> Result<()> {
    let operator = &as_operator(engine, Surface::Cli).await?;
    match command {
        ProposalCommand::List { ended } => {
            let mut cursor = None;
            loop {
                let page = list_proposals(engine, operator, ended, cursor).await?;
                page.proposals.iter().for_each(|proposal| print(&heading(proposal)));
                cursor = page.next_cursor;
                if cursor.is_none() {
                    break;
                }
            }
        }
        ProposalCommand::Show { id } => {
            describe(&show_proposal(engine, operator, id).await?).iter().for_each(|line| print(line))
        }
        ProposalCommand::Reject { id, reason } => {
            reject(engine, operator, id, &reason).await.map(|()| say("Rejected."))?
        }
        ProposalCommand::Approve { id } => {
            approve(engine, operator, id).await?;
            let shown = match show_proposal(engine, operator, id).await {
                // It has deleted its own user, and gone with them.
                Err(error) if error.code() == Code::NotFound => {
                    say("Applied.");
                    return Ok(());
                }
                shown => shown?,
            };
            match (shown.summary.status, shown.change_id) {
                (Status::Applied, Some(change_id)) => say(format!("Applied, as the change {change_id}.")),
                (Status::Pending, _) if shown.reasons.iter().all(|why| why.is_approved) => {
                    say("Approved. Its run goes on.")
                }
                (Status::Pending, _) => say("Approved. It also needs someone else's approval."),
                (status, _) => {
                    let reason = shown.reason.unwrap_or_default().escape_debug().to_string();
                    return Err(Error::conflict(format!(
                        "The proposal is {status}, and nothing has changed. {reason}"
                    )));
                }
            }
        }
    }
    Ok(())
}
