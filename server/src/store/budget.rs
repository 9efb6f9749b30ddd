//! One budget for the memory that reads, arguments and unsent answers take in a process.
//!
//! Every row is counted as it leaves the database, by the [meter](super::meter). A weight is about the bytes of a value.
//! On its way to an answer a value is copied, so it is charged [`COPIES`] times.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::schema::{Code, Error, Result, limits};

pub const COPIES: usize = 3;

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
