//! One budget for the memory that reads, arguments and unsent answers take in a process.
//!
//! Every row is counted as it leaves the database, in [`store`](crate::store). A weight is about the bytes of a value.
//! On its way to an answer a value is copied, so it is charged [`COPIES`] times.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use serde_json::Value as Json;

use crate::{Code, Error, Result, limits};

pub const COPIES: usize = 3;
/// The weight of a JSON value beside its text. Parsed, it takes three times that.
const VALUE: usize = 24;
/// A charge counts only beyond this, so that an ordinary call is never refused and touches nothing shared.
const FREE: usize = 192 << 10;
/// A quarter of the budget is kept for charges up to this size.
const MODEST: usize = 8 << 20;

#[derive(Default)]
pub struct Budget(AtomicUsize);

/// A part of the budget, held until it is dropped.
pub struct Charge {
    budget: Arc<Budget>,
    bytes: AtomicUsize,
}

impl Budget {
    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge { budget: self.clone(), bytes: AtomicUsize::new(0) }
    }

    pub fn held(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Takes the bytes whether or not the budget has them.
    pub fn force(&self, bytes: usize) {
        let before = self.bytes.fetch_max(bytes, Relaxed);
        if bytes > before.max(FREE) {
            self.budget.0.fetch_add(bytes - before.max(FREE), Relaxed);
        }
    }

    /// Makes the charge this large, unless it is larger. One call alone may pass the budget, so that whatever could
    /// be written can be read.
    pub fn raise_to(&self, bytes: usize) -> Result<()> {
        if bytes > self.bytes().max(FREE) {
            let others = self.budget.held().saturating_sub(self.bytes().saturating_sub(FREE));
            let most = if bytes <= MODEST { limits::MEMORY_BYTES } else { limits::MEMORY_BYTES / 4 * 3 };
            if others + bytes > most && others > MODEST {
                return Err(Error::new(
                    Code::Unavailable,
                    "The server's memory is taken by other calls. Try again shortly, or ask for less.",
                ));
            }
        }
        self.force(bytes);
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(counted) = self.bytes().checked_sub(FREE) {
            self.budget.0.fetch_sub(counted, Relaxed);
        }
    }
}

pub fn weight(value: &Json) -> usize {
    VALUE
        + match value {
            Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(weight).sum(),
            Json::Object(members) => members.iter().map(|(name, member)| name.len() + weight(member)).sum(),
            _ => 0,
        }
}

/// The weight of a stored text, which may be JSON that is about to be parsed.
pub fn text_weight(text: &[u8]) -> usize {
    let may_be_json = text.len() > 256 && matches!(text.first(), Some(b'[' | b'{'));
    text.len() + if may_be_json { VALUE * ValueCount::default().read(text) } else { 0 }
}

/// Counts the values in JSON text before it is parsed: `[0,0,0]` takes 36 times its size then.
#[derive(Clone, Copy, Default)]
pub struct ValueCount {
    values: usize,
    in_string: bool,
    is_escaped: bool,
}

impl ValueCount {
    pub fn restarted(self) -> Self {
        Self { values: 0, ..self }
    }

    /// Takes the next part of the text, and gives the count so far.
    pub fn read(&mut self, text: &[u8]) -> usize {
        for byte in text {
            match (std::mem::take(&mut self.is_escaped), self.in_string, byte) {
                (false, true, b'\\') => self.is_escaped = true,
                (false, _, b'"') => self.in_string = !self.in_string,
                (_, false, b',' | b'[' | b'{') => self.values += 1,
                _ => {}
            }
        }
        self.values
    }
}

pub fn too_many_values() -> Error {
    Error::new(Code::TooLarge, format!("The JSON has more than {} values. Send less at a time.", limits::JSON_VALUES))
}

/// Call before parsing a caller's JSON.
pub fn check_values(text: &[u8]) -> Result<()> {
    let is_over = text.len() > limits::JSON_VALUES && ValueCount::default().read(text) > limits::JSON_VALUES;
    if is_over { Err(too_many_values()) } else { Ok(()) }
}
