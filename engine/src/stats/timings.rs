//! Where the time goes.
//!
//! Each thread has a stopwatch on its own CPU time. A lap charges what has passed since the thread's
//! last one to a name, so the laps add up to all that the threads did, however busy the machine is.

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cpu_time::ThreadTime;

use crate::Pipeline;

thread_local! {
    static LAST_LAP: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// CPU time by name, summed over all threads. Copies share their totals.
#[derive(Clone, Debug, Default)]
pub struct Timings(Arc<Mutex<Vec<(&'static str, Duration)>>>);

impl Timings {
    /// Makes `pipeline` take a lap after each step.
    pub fn watch(&self, pipeline: Pipeline) -> Pipeline {
        let timings = self.clone();
        pipeline.after_each_step(move |step, _| timings.lap(step))
    }

    /// Charges the calling thread's CPU time since its last lap to `name`.
    pub fn lap(&self, name: &'static str) {
        let now = ThreadTime::now().as_duration();
        let spent = now.saturating_sub(LAST_LAP.replace(now));
        let mut totals = self.lock();
        match totals.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += spent,
            None => totals.push((name, spent)),
        }
    }

    /// The totals, in the order of their first laps.
    pub fn totals(&self) -> Vec<(&'static str, Duration)> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(&'static str, Duration)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for Timings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let totals = self.totals();
        let all: Duration = totals.iter().map(|&(_, time)| time).sum();
        write!(out, "{:>10}  {:>6}  step", "CPU ms", "share")?;
        totals.into_iter().chain([("total", all)]).try_for_each(|(name, time)| {
            let share = 100.0 * time.as_secs_f64() / all.as_secs_f64().max(f64::MIN_POSITIVE);
            write!(out, "\n{:10.1}  {share:5.1}%  {name}", 1e3 * time.as_secs_f64())
        })
    }
}
