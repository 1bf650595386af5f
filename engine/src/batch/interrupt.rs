//! Ending the process early without leaving a child or a temporary file behind.
//!
//! Code that owns such a thing holds an `Unfinished` meanwhile. [`wind_down`] lets no new one begin
//! and waits for the rest, which see [`is_requested`] and clean up as on any other error.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

struct State {
    is_requested: bool,
    unfinished: usize,
}

static STATE: Mutex<State> = Mutex::new(State { is_requested: false, unfinished: 0 });
static FINISHED: Condvar = Condvar::new();

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether [`wind_down`] was called.
pub fn is_requested() -> bool {
    state().is_requested
}

/// Stops all child processes and writing for good. When it returns, the process may exit.
pub fn wind_down() {
    let mut state = state();
    state.is_requested = true;
    drop(FINISHED.wait_while(state, |state| state.unfinished > 0));
}

/// Holds [`wind_down`] back while it lives.
pub(crate) struct Unfinished(());

impl Unfinished {
    pub fn begin() -> io::Result<Self> {
        let mut state = state();
        if state.is_requested {
            return Err(io::Error::other("interrupted"));
        }
        state.unfinished += 1;
        Ok(Self(()))
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        state().unfinished -= 1;
        FINISHED.notify_all();
    }
}
