//! Runs the waves of a work-group.
//!
//! Each wave runs as far as it can before the next starts. So whatever crosses a barrier that should not
//! meets a wave that is far ahead or far behind.

use super::Stop;
use super::access::Memories;
use super::code::{Action, Code};
use super::memory::{Global, garbage_bytes};
use super::start::Dispatch;
use super::wave::{SCC, Wave};
use crate::interpreter::word::mix;

/// A wave that runs more instructions is taken to hang.
const STEP_LIMIT: u64 = 2_000_000;

pub struct Group<'a> {
    code: &'a Code<'a>,
    threads: Vec<Thread>,
    lds: Vec<u8>,
}

/// A wave, and how far it has come.
struct Thread {
    wave: Wave,
    /// `None` once it has ended.
    next: Option<usize>,
    /// How many barriers it has signalled.
    barriers: u32,
    steps: u64,
}

impl<'a> Group<'a> {
    pub fn new(code: &'a Code<'a>, dispatch: &Dispatch, id: [u32; 3]) -> Self {
        let seed = id.iter().fold(dispatch.launch.seed, |seed, &id| mix(seed, id.into()));
        let start = |wave| Thread { wave, next: Some(code.entry), barriers: 0, steps: 0 };
        let mut threads: Vec<_> = dispatch.waves(id, seed).into_iter().map(start).collect();
        let first = (seed % threads.len().max(1) as u64) as usize;
        threads.rotate_left(first);
        Self { code, threads, lds: garbage_bytes(seed, dispatch.lds_bytes as usize) }
    }

    pub fn run(mut self, global: &mut Global, reached: &mut [bool]) -> Result<(), Stop> {
        let mut memories = Memories { global, lds: &mut self.lds };
        // A wave that has ended holds up no barrier.
        let running = |thread: &Thread| thread.next.map(|_| thread.barriers);
        while let Some(passed) = self.threads.iter().filter_map(running).min() {
            for thread in &mut self.threads {
                thread.run(self.code, &mut memories, passed, reached)?;
            }
        }
        Ok(())
    }
}

impl Thread {
    /// Runs to the end, or to a barrier beyond the first `passed`, which all waves have signalled.
    fn run(
        &mut self,
        code: &Code,
        memories: &mut Memories,
        passed: u32,
        reached: &mut [bool],
    ) -> Result<(), Stop> {
        if self.barriers > passed {
            return Ok(());
        }
        while let Some(index) = self.next {
            let step = code.steps.get(index).ok_or_else(|| Stop::Fault("a wave runs off the code".into()))?;
            reached[index] = true;
            let place = || format!("`{}` of `{}`", step.instruction.text, step.function);
            self.next = self.step(code, index, memories).map_err(|stop| stop.at(&place()))?;
            if matches!(step.action, Action::Barrier { waits: true, .. }) {
                break;
            }
        }
        Ok(())
    }

    /// Returns the step that comes next.
    fn step(&mut self, code: &Code, index: usize, memories: &mut Memories) -> Result<Option<usize>, Stop> {
        let (step, wave) = (&code.steps[index], &mut self.wave);
        self.steps += 1;
        if self.steps > STEP_LIMIT {
            return Err(Stop::Fault(format!("a wave has not ended after {STEP_LIMIT} instructions")));
        }
        match &step.action {
            Action::Nothing => {}
            Action::Compute(computation) => computation.run(wave)?,
            Action::Dual(halves) => {
                let results = [halves[0].evaluate(wave)?, halves[1].evaluate(wave)?];
                halves.iter().zip(&results).for_each(|(half, results)| half.commit(wave, results));
            }
            Action::Sequence(computations) => computations.iter().try_for_each(|each| each.run(wave))?,
            Action::Transfer(transfer) => transfer.run(wave)?,
            Action::Access(access) => access.run(wave, memories)?,
            Action::Branch { on, when, target } => {
                let bits = if *on == SCC { wave.scalars[SCC].into() } else { wave.mask(*on) };
                return Ok(Some(if (bits != 0) == *when { *target } else { index + 1 }));
            }
            Action::Jump(target) => return Ok(Some(*target)),
            Action::Link { saved, target } => {
                let address = target.map_or(step.address + 4, |target| wave.read(target, 0));
                saved.iter().for_each(|&saved| wave.write(saved, 0, step.address + 4));
                return code.step_at(address).map(Some);
            }
            Action::Barrier { signals, .. } => self.barriers += u32::from(*signals),
            Action::End => return Ok(None),
            Action::Stop(stop) => return Err(stop.clone()),
        }
        Ok(Some(index + 1))
    }
}
