//! Running one pass on one function, and deciding whether LLVM's own pass must take it instead.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::world::World;
use wavelift::components::target::Target;
use wavelift::components::{Diagnostics, Severity};
use wavelift::llc::{PLAIN_LLC, PLUGIN};
use wavelift::stats::{Measurement, Record};
use wavelift::systems::schedule::{Effort, KeptOutOfVcc, NoRoom, ScheduleOptions, ScheduleSummary};
use wavelift::{EngineError, FunctionResult, Pipeline, Worker};

use crate::dictionary::{Dictionary, Vocabulary};
use crate::edits::Edits;
use crate::failure::Failure;
use crate::interface::{Level, PassKind, RawFunction, RawRequest};
use crate::load::load;

thread_local! {
    /// By pass. A worker is out of its place while it runs, so one that panics is never used again.
    static WORKERS: RefCell<[Option<Worker>; 3]> = RefCell::default();
}

/// What LLVM is to do.
pub struct Outcome {
    pub edits: Option<Edits>,
    /// Whether its own pass must take the function, after the edits.
    pub is_handed_back: bool,
    pub messages: Vec<(Level, String)>,
}

/// Runs the standard pipeline of the pass that is asked for. It never panics.
pub fn run(request: &RawRequest, function: &RawFunction, vocabulary: &dyn Vocabulary) -> Outcome {
    static SET_UP: Once = Once::new();
    SET_UP.call_once(|| {
        // A panic becomes one of LLVM's diagnostics. The hook is the plugin's own, like its standard library.
        panic::set_hook(Box::new(|_| ()));
        wavelift::trace_from_environment();
    });
    Job { request, function, vocabulary }.run(pipeline)
}

fn pipeline(request: &RawRequest) -> Pipeline {
    match request.pass {
        PassKind::FixSgprCopies => Pipeline::fix_sgpr_copies(),
        PassKind::VgprLiveRanges => Pipeline::vgpr_live_ranges(),
        PassKind::Schedule => Pipeline::schedule(ScheduleOptions {
            rematerialise: request.rematerialises,
            effort: if request.is_high_effort { Effort::High } else { Effort::Normal },
            extra_margin: request.margin.clamp(-256, 256),
            max_waves: (request.max_waves > 0).then_some(request.max_waves),
        }),
    }
}

struct Job<'a> {
    request: &'a RawRequest<'a>,
    function: &'a RawFunction<'a>,
    vocabulary: &'a dyn Vocabulary,
}

impl Job<'_> {
    fn run(&self, pipeline: fn(&RawRequest) -> Pipeline) -> Outcome {
        let target = match Target::new(&self.function.gpu.text(), &self.function.features.text()) {
            Ok(target) => target,
            Err(error) => {
                // It names no function and no pass, so the bridge says it once for the module.
                let messages =
                    vec![(Level::Remark, format!("wavelift: LLVM's own passes are used: {error}"))];
                return Outcome { edits: None, is_handed_back: true, messages };
            }
        };
        let place = self.request.pass as usize;
        let attempt = AssertUnwindSafe(|| {
            let idle = WORKERS.with_borrow_mut(|workers| workers[place].take());
            let mut worker = idle.unwrap_or_else(|| Worker::new(pipeline(self.request)));
            let outcome = self.work(&mut worker, &mut Dictionary::new(self.vocabulary, target));
            WORKERS.with_borrow_mut(|workers| workers[place] = Some(worker));
            outcome
        });
        panic::catch_unwind(attempt)
            .unwrap_or_else(|panic| self.hand_back(EngineError::from_panic(&*panic).to_string().into()))
    }

    fn work(&self, worker: &mut Worker, dictionary: &mut Dictionary) -> Outcome {
        let mut loaded = Tick::new(0);
        let fill = |world: &mut World| {
            load(self.function, dictionary, self.request.dynamic_lds_bytes, world).map(|tick| loaded = tick)
        };
        let world = match worker.run(fill) {
            Ok(world) => world,
            Err(failure) => return self.hand_back(failure),
        };
        let mut outcome = self.conclude(loaded, dictionary, world).unwrap_or_else(|failure| {
            // The fault that these classes steer round lies beyond LLVM's scheduler too.
            let kept = world.get_resource::<KeptOutOfVcc>().filter(|kept| !kept.0.is_empty());
            let edits = kept.and_then(|kept| Edits::of_classes(self.function, &kept.0, dictionary).ok());
            Outcome { edits, ..self.hand_back(failure) }
        });
        if !self.request.statistics.is_empty() {
            let failure = self.write_record(world, !outcome.is_handed_back).err();
            outcome.messages.extend(failure.map(|message| (Level::Error, message)));
        }
        outcome
    }

    fn conclude(
        &self,
        loaded: Tick,
        dictionary: &mut Dictionary,
        world: &mut World,
    ) -> Result<Outcome, Failure> {
        let Diagnostics(diagnostics) = world.resource();
        if let Some(failure) = diagnostics.iter().find(|diagnostic| diagnostic.severity > Severity::Note) {
            let by =
                if failure.severity == Severity::Rejected { "the checker rejected the result: " } else { "" };
            return Err(format!("{by}{}", failure.message).into());
        }
        if world.get_resource::<ScheduleSummary>().is_some_and(|summary| summary.iglp_regions > 0) {
            return Err(Failure::expected("it uses IGLP_OPT, which only LLVM's scheduler carries out"));
        }
        if let Some(no_room) = world.get_resource::<NoRoom>() {
            return Err(Failure::expected(no_room.to_string()));
        }
        let name = self.function.name.text();
        let notes = diagnostics.iter().map(|note| format!("wavelift: in `{name}`: {}", note.message));
        let messages = notes.map(|text| (Level::Remark, text)).collect();
        let edits = Edits::since(loaded, self.function, dictionary, world)?;
        Ok(Outcome { edits: Some(edits), is_handed_back: false, messages })
    }

    fn hand_back(&self, Failure { level, cause }: Failure) -> Outcome {
        let pass = match self.request.pass {
            PassKind::FixSgprCopies => "SGPR copy fix-up",
            PassKind::VgprLiveRanges => "VGPR live-range pass",
            PassKind::Schedule => "scheduler",
        };
        let text = format!("wavelift: `{}` is left to LLVM's own {pass}: {cause}", self.function.name.text());
        Outcome { edits: None, is_handed_back: true, messages: vec![(level, text)] }
    }

    /// The compilers of a parallel build can share a file.
    fn write_record(&self, world: &mut World, is_ours: bool) -> Result<(), String> {
        let result = FunctionResult {
            name: self.function.name.text().into_owned(),
            diagnostics: world.resource::<Diagnostics>().0.clone(),
            value: Measurement::take(world),
        };
        let mut record = Record::new(&self.function.file.text(), &result);
        record.built_by = Some(if is_ours { PLUGIN } else { PLAIN_LLC }.to_owned());
        record.after.take_if(|_| !is_ours);
        let path = Path::new(OsStr::from_bytes(&self.request.statistics));
        wavelift::stats::append(path, &[record])
            .map_err(|error| format!("wavelift: cannot write statistics to {}: {error}", path.display()))
    }
}

#[cfg(test)]
mod tests {
    use bevy_ecs::system::ResMut;
    use wavelift::components::Span;

    use super::*;
    use crate::fork::{Fork, request};

    fn outcome_of(pipeline: fn(&RawRequest) -> Pipeline) -> (bool, Vec<(Level, String)>) {
        let request = request(PassKind::Schedule);
        let function = RawFunction { name: b"f"[..].into(), gpu: b"gfx942"[..].into(), ..Default::default() };
        let outcome =
            Job { request: &request, function: &function, vocabulary: &Fork::Renumbered }.run(pipeline);
        (outcome.edits.is_some(), outcome.messages)
    }

    fn handed_back(cause: &str) -> (bool, Vec<(Level, String)>) {
        (false, vec![(Level::Warning, format!("wavelift: `f` is left to LLVM's own scheduler: {cause}"))])
    }

    #[test]
    fn a_panic_hands_the_function_back_and_spoils_no_later_one() {
        fn explode() {
            panic!("out of range");
        }
        let outcome = outcome_of(|_| Pipeline::none().then("explode", explode));
        assert_eq!(outcome, handed_back("internal error: out of range"));
        assert_eq!(outcome_of(|_| Pipeline::none()), (true, Vec::new()));
    }

    #[test]
    fn a_rejected_result_is_not_applied() {
        fn reject(mut diagnostics: ResMut<Diagnostics>) {
            diagnostics.report(Severity::Rejected, Span::EMPTY, "a load passed a store");
        }
        let outcome = outcome_of(|_| Pipeline::none().then("reject", reject));
        assert_eq!(outcome, handed_back("the checker rejected the result: a load passed a store"));
    }
}
