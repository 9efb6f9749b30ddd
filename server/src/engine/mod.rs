//! The unit of work, and the reads, writes, audit and undo that run in it. It knows no module and no surface.

mod audit;
pub mod budget;
mod call;
mod handler;
mod metrics;
mod module;
mod outcome;
mod read;
mod requester;
mod runtime;
pub mod traces;
mod typed;
mod undo;
mod unit;
mod untrusted;
mod write;

pub use audit::{
    changes::read_changes,
    entry::{AuditEntry, bare_entries, entry_numbered, load_values, scan_entries},
    pages::{AuditQuery, audit_between, audit_cursor, last_audit_number, open_audit_cursor, read_audit},
    past::{Past, Side},
    table::{Approved, AuditRow, Verb, about, key_text, touching},
    undone::{UndoneRow, note_undone},
    visibility::visible_in_audit,
};
pub use budget::FILL;
pub use call::{Call, Controls, answer_write, conform_arguments, write_alone};
pub use handler::{Handler, run_handler, withhold};
pub use module::{Gate, Jobs, Module, Next, Observer, Remote};
pub use outcome::{Answer, Outcome, Reply};
pub use read::{
    fetch::{
        Deleted, check_version, count_records, fetch_lightly, fetch_records, fetch_rows, holds, holds_throughout,
        lock_all, lock_one, mask_fields, not_found, read_one, reload_whole, show_written, visible_part,
    },
    page::{Listing, read_page},
    ranking::weigh_words,
    slow::timed,
};
pub use requester::{Requester, Surface};
pub use runtime::{Engine, States, overloaded};
pub use typed::{
    classes,
    cx::{Cx, entity_of},
    entity::{Cells, Data, Entity, Hidden, NewRecord, Patch, Transition, from_record, into_record},
    filter::{Column, Filter, Sort},
    find::Find,
    hooks::{Hooks, Write, raw_hooks},
    relation::{Related, Relation},
    state::State,
};
pub use undo::{
    changes::{may_undo, undo_all},
    reverse::record_before,
};
pub use unit::{
    approval::{Approval, check_approval, rehearse},
    fingerprint::Fingerprint,
    gate::pass_gate,
    group::{Groups, grouped_entity, write_in_group},
    idempotency::{authorize_replay, expire_answers, forget_answer, idempotent, witnesses_of},
    isolation::{begin_code, hold_read, note_written},
    journal::{
        JournalEntry, flush_journal, journal_purge, journal_update, journal_write, spill_journal, store_entries,
    },
    preview::{
        confirmation_of, first_notes, forget_writes, note_member, preview_of, shown_change, visible_changes,
        visible_entries,
    },
    recovery::finish_commits,
    rehearsal::Rehearsals,
    sources::{Sources, note_all_as_sources, note_sources, store_likely_sources, track_sources, tracked_sources},
    transaction::{UnitOptions, guarded, retrying},
    work::{Origin, Work},
};
pub use write::{
    create::{Creation, create_one, default_tenant},
    delete::{authorize, bin_time, delete_all, delete_tenant, refusal_of, remove_record, still_referred_to},
    echo::without_echo,
    hooks::{RawHooks, RawWrite, check_together},
    input::check_writable,
    integrity::{
        LateReferences, check_references, check_unique, dangling_references, insert_or_explain, look_up_references,
    },
    numbers::next_number,
    purge::{begin_purge, erase_record, finish_purges, former_records, purge_history},
    restore::{about_related, bring_back, check_still_referable, restore_one},
    rows::{check_weight, continue_generated_keys, delete_row, encrypt_secret, insert_row, reload, update_row},
    sets::{Known, known_holder, lock_ahead, look_ahead, reserve_keys, with_key},
    transition::owner_of,
    update::{Edit, authorize_update, passes_rule, update_each, update_one, would_change},
    upsert::{UniqueKey, lock_match, upsert_one},
};
