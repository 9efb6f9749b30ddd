//! What an application declares: values, descriptors, their mapping to storage, the registry and its checks; and errors.

mod arguments;
mod caller;
pub mod case;
pub mod collation;
mod error;
pub mod limits;
mod registry;
pub mod secrets;
pub mod spelling;
pub mod value;
mod weight;
pub mod words;

pub use arguments::{Id, Names, Object, with_cleared};
pub use caller::{AuthMethod, Budget, Caller, Scope, ServiceRun, Verified};
#[cfg(feature = "postgres")]
pub use error::database::Unfit;
pub use error::{
    Error, FieldError, FieldErrors, ProposalLink, Result, cannot_cross,
    code::Code,
    confirmation::{CHANGED, Confirmation, NAMED, PlannedWrite, enumerate},
    database::{Breach, classify_driver, out_of_keys, too_large, unavailable},
    sign_in,
};
pub use limits::RESULT_CHARS;
pub use registry::{
    Declaration, Hop, RUNS_MODULE, Registry,
    approval::{ApprovalRule, SafeWrite, Trigger, UntrustedPolicy},
    automation::{Automation, OnWrite, Schedule},
    entity::{Entity, Exposure},
    existing::{Constraint, ExistingColumn, ExistingTable, Form, Loss},
    field::{Field, OnDelete, Reference, Source, Transition, WideReference},
    guide::Guide,
    link::Declared,
    mapping::{Codec, Mapping},
    operation::{Callback, CoreTool, Effect, Operation},
    prompt::{Choice, Prompt},
    record::{Key, Record},
    role::{ADMIN, Reach, Role, Roles},
    rule::{Action, Op, Operand, Rule, Rules, Test},
    search::{WordIndex, derived_name},
};
pub use secrets::{digest, hex};
pub use spelling::excerpt;
pub use value::{
    Date, Timestamp, Value,
    arithmetic::Unrounded,
    constraints::{Constraints, Format, Limits},
    decimal::{Decimal, Scaled, decimal_literal},
    field_type::FieldType,
    file::{File, FileLimits},
    input::{Input, decode},
    kind::{Kind, exact as exact_number},
    moment,
    places::{holds_secret, marked, marked_schemas, mask_secrets, remove_marked},
    query_text,
    relative::Relative,
    shape::{Shape, conformed, schema_of, split_names},
    unwrap_string,
    wrappers::{Json, Secret},
    zone::{Zone, fixed_offset},
};
pub use weight::{ValueCount, check_values, json_weight, members_of, text_weight, too_many_values};

/// The target of the spans that go into traces. Their fields hold no value of a record.
pub const SPANS: &str = "onefold_span";
