//! The stated limits, in one place. `docs/limits.md` lists them for users.

/// Bytes in a JSON request body.
pub const BODY_BYTES: usize = 4 * 1024 * 1024;
/// Bytes in all the large JSON bodies that one process holds.
pub const BODIES_BYTES: usize = 128 << 20;
/// Refused bodies that one process discards at once. Each keeps its connection's buffers, about 256 KiB.
pub const DISCARDED_BODIES: usize = 128;
/// Writes that wait or run in one process, those whose clients have left included.
pub const WRITES: usize = 1_024;
/// Records in a page when the caller names no limit.
pub const DEFAULT_PAGE: usize = 25;
/// Records in a page, steps in a batch, and values in one `in`.
pub const PAGE: usize = 1_000;
/// Values in all the `in` lists of one filter.
pub const FILTER_VALUES: usize = 10_000;
pub const FILTER_DEPTH: usize = 8;
pub const FILTER_CONDITIONS: usize = 200;
pub const RELATION_HOPS: usize = 4;
/// Characters in a search, or in the operand of a text operator.
pub const SEARCH_CHARS: usize = 1_000;
pub const SEARCH_WORDS: usize = 60;
/// The records that `search_records` gives.
pub const SEARCH_HITS: usize = 50;
/// Sort keys, grouping keys, measures or expansions in one call.
pub const TERMS: usize = 12;
/// Characters in an expression, and operators and pairs of parentheses in it.
pub const EXPRESSION_CHARS: usize = 300;
pub const EXPRESSION_SIGNS: usize = 32;
/// Parts of the SQL for one expression, or for all those in a filter.
pub const EXPRESSION_PARTS: usize = 1_000;
/// Related records shown under one record for a to-many expansion.
pub const EXPANDED_PER_RECORD: usize = 100;
/// Related records in one answer.
pub const EXPANDED_RECORDS: usize = 25_000;
/// Bytes that reads, arguments and unsent answers take in one process, and that SQLite itself may.
pub const MEMORY_BYTES: usize = 384 << 20;
/// Values in one JSON text from a caller.
pub const JSON_VALUES: usize = 250_000;
/// Bytes of records that a write keeps whole. Beyond them it keeps only digests of long values.
pub const WHOLE_BYTES: usize = 16 << 20;
/// Bytes in a page of the audit, and in the values that one entry shows.
pub const AUDIT_PAGE_BYTES: usize = 16 << 20;
pub const AUDIT_ENTRY_BYTES: usize = 32 << 20;
/// Bytes of values that one statement may read, and that the expansions of one answer may add.
pub const READ_BYTES: usize = 64 << 20;
/// Bytes of records, before and after, that one call may change.
pub const CHANGED_BYTES: usize = 256 << 20;
/// Values bound to one statement: SQLite takes 32,766.
pub const BOUND_VALUES: usize = 32_000;
/// Records that one write by filter may select.
pub const SELECTED_RECORDS: usize = 10_000;
/// Rows that one statement writes, and that work on sets takes at a time.
pub const SET: usize = 500;
/// How long a write waits for a large change that is under way.
pub const LARGE_CHANGE_WAIT: std::time::Duration = std::time::Duration::from_secs(15 * 60);
/// Levels of nesting in a JSON field.
pub const JSON_DEPTH: usize = 32;
/// Bytes in a text value that is indexed: PostgreSQL refuses index entries above about 2,700.
pub const INDEXED_TEXT_BYTES: usize = 2_000;
/// Levels of hooks that write and so trigger further hooks.
pub const HOOK_DEPTH: u8 = 8;
/// Characters in a tool result.
pub const RESULT_CHARS: usize = 40_000;
/// Characters in the whole tool listing, and the part of them kept for built-in tools.
pub const LISTING_CHARS: usize = 120_000;
pub const LISTING_BUILTIN_CHARS: usize = 30_000;
/// Bytes in a file whose field declares no limit.
pub const FILE_BYTES: u64 = 100 << 20;
/// Uploads of one user that nothing has used yet.
pub const UNUSED_FILES: i64 = 100;
/// Bytes in an artifact that comes inline.
pub const INLINE_BYTES: u64 = 16 << 10;
/// Links of one user that have not expired, and bytes in what one stands for.
pub const LIVE_LINKS: i64 = 5_000;
pub const LINK_BYTES: usize = 128 << 10;
/// Bytes in an uploaded import, and in the sheets of a workbook when unpacked.
pub const IMPORT_BYTES: u64 = 1 << 30;
pub const IMPORT_ROW_BYTES: u64 = 8 << 20;
pub const IMPORT_COLUMNS: usize = 2_000;
/// Bad rows after which an import stops counting them.
pub const BAD_ROWS: usize = 10_000;
/// Bytes in the rest of a workbook, such as its texts, which the reader holds in memory.
pub const WORKBOOK_HELD_BYTES: u64 = 64 << 20;
/// Uploaded imports under way in one process.
pub const IMPORTS: usize = 8;
/// Exports that one process reads at once, those that it reads or sends, and bytes in one that it sends.
pub const EXPORTS_READ: usize = 2;
pub const EXPORTS: usize = 32;
pub const EXPORT_BYTES: u64 = 2 << 30;
/// Sheets in a workbook.
pub const SHEETS: usize = 256;
/// Merged ranges in a workbook's sheet.
pub const MERGED_RANGES: usize = 1_000_000;
/// Events and usage figures of one run, and characters in each.
pub const RUN_EVENTS: usize = 100;
pub const RUN_TEXT_CHARS: usize = 200;
/// Event streams of one user, and in all, in one process.
pub const STREAMS_PER_USER: usize = 20;
pub const STREAMS: usize = 2_000;
/// Calls in flight to one remote service, and bytes in one of its answers.
pub const SERVICE_CALLS: usize = 64;
pub const SERVICE_ANSWER_BYTES: usize = 16 << 20;

/// Pending proposals of one credential.
pub const PENDING_PROPOSALS: i64 = 50;
/// Writes that a proposal shows for each entity and action, and the bytes of them that it keeps whole.
pub const PROPOSED_WRITES: usize = 1_000;
pub const PROPOSED_BYTES: usize = 8 << 20;
/// Characters in a reviewer's reason.
pub const REASON_CHARS: usize = 1_000;
