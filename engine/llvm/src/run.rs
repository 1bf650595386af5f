//! Running one pass on one function, and deciding whether LLVM's own pass must take it instead.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::world::World;
use wavelift::components::target::{KernelAttributes, Target};
use wavelift::components::{Diagnostics, Severity};
use wavelift::llc::PLUGIN;
use wavelift::stats::{Allocator, Measurement, Record};
use wavelift::systems::allocate::Allocation;
use wavelift::systems::schedule::{Effort, KeptOutOfVcc, NoRoom, ScheduleOptions, ScheduleSummary};
use wavelift::systems::undef_writes::repair_undef_writes;
use wavelift::{EngineError, FunctionResult, Pipeline, Worker};

use crate::dictionary::{Dictionary, Vocabulary};
use crate::edits::Edits;
use crate::failure::Failure;
use crate::interface::{Level, PassKind, RawFunction, RawRequest};
use crate::load::load;

/// After a larger function, the next pass saves more by having its memory than a new worker costs.
const MAX_KEPT_INSTRUCTIONS: usize = 1000;

thread_local! {
    /// By pass. A worker is out of its place while it runs, so one that panics is never used again.
    static WORKERS: RefCell<[Option<Worker>; 4]> = RefCell::default();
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

type Pipelines = fn(PassKind, &RawRequest) -> Pipeline;

fn pipeline(pass: PassKind, request: &RawRequest) -> Pipeline {
    match pass {
        PassKind::FixSgprCopies => Pipeline::fix_sgpr_copies(),
        PassKind::VgprLiveRanges => Pipeline::vgpr_live_ranges(),
        PassKind::Schedule => Pipeline::schedule(options(request)),
        PassKind::Allocate => Pipeline::allocate(options(request)),
    }
}

fn options(request: &RawRequest) -> ScheduleOptions {
    ScheduleOptions {
        motion: request.moves,
        rematerialise: request.rematerialises,
        effort: if request.is_high_effort { Effort::High } else { Effort::Normal },
        extra_margin: request.margin.clamp(-256, 256),
        max_waves: (request.max_waves > 0).then_some(request.max_waves),
    }
}

/// What one pipeline has made of a function.
struct Attempt {
    /// The edits and the passes' notes.
    result: Result<(Edits, Vec<(Level, String)>), Failure>,
    /// What must be edited even if LLVM's own pass takes the function.
    classes: Option<Edits>,
    /// If statistics are kept, and the function could be read.
    measured: Option<FunctionResult<Measurement>>,
}

impl From<Failure> for Attempt {
    fn from(failure: Failure) -> Self {
        Self { result: Err(failure), classes: None, measured: None }
    }
}

struct Job<'a> {
    request: &'a RawRequest<'a>,
    function: &'a RawFunction<'a>,
    vocabulary: &'a dyn Vocabulary,
}

impl Job<'_> {
    fn run(&self, pipelines: Pipelines) -> Outcome {
        let target = match Target::new(&self.function.gpu.text(), &self.function.features.text()) {
            Ok(target) => target,
            Err(error) => {
                // It names no function and no pass, so the bridge says it once for the module.
                let messages =
                    vec![(Level::Remark, format!("wavelift: LLVM's own passes are used: {error}"))];
                return Outcome { edits: None, is_handed_back: true, messages };
            }
        };
        let mut attempt = self.attempt(self.request.pass, target, pipelines);
        if let (PassKind::Allocate, Err(failure)) = (self.request.pass, &attempt.result) {
            attempt = self.only_scheduled(failure, target, pipelines);
        }

        let Attempt { result, classes, measured } = attempt;
        let record = measured.map(|measured| self.record(&measured, result.as_ref().err()));
        let mut outcome = match result {
            Ok((edits, messages)) => Outcome { edits: Some(edits), is_handed_back: false, messages },
            Err(failure) => {
                let pass = match self.request.pass {
                    PassKind::FixSgprCopies => "SGPR copy fix-up",
                    PassKind::VgprLiveRanges => "VGPR live-range pass",
                    PassKind::Schedule | PassKind::Allocate => "scheduler",
                };
                Outcome { edits: classes, is_handed_back: true, messages: vec![self.left_to(pass, &failure)] }
            }
        };
        outcome.messages.extend(record.and_then(|record| self.write(record).err()));
        outcome
    }

    /// What takes the place of an allocation that has come to nothing. The schedule may still be good.
    fn only_scheduled(&self, failure: &Failure, target: Target, pipelines: Pipelines) -> Attempt {
        let mut attempt = self.attempt(PassKind::Schedule, target, pipelines);
        if let Ok((_, messages)) = &mut attempt.result {
            messages.push(self.left_to("allocator", failure));
            let allocator = if failure.is_fault { Allocator::LlcAfterFault } else { Allocator::Llc };
            if let Some(measured) = &mut attempt.measured {
                measured.value.allocator = Some(allocator(failure.cause.clone()));
            }
        }
        attempt
    }

    fn attempt(&self, pass: PassKind, target: Target, pipelines: Pipelines) -> Attempt {
        let attempt = AssertUnwindSafe(|| {
            let idle = WORKERS.with_borrow_mut(|workers| workers[pass as usize].take());
            let mut worker = idle.unwrap_or_else(|| Worker::new(pipelines(pass, self.request)));
            let attempt = self.work(&mut worker, &mut Dictionary::new(self.vocabulary, target));
            if self.function.instructions.len() <= MAX_KEPT_INSTRUCTIONS {
                WORKERS.with_borrow_mut(|workers| workers[pass as usize] = Some(worker));
            }
            attempt
        });
        panic::catch_unwind(attempt)
            .unwrap_or_else(|panic| Failure::fault(EngineError::from_panic(&*panic).to_string()).into())
    }

    fn work(&self, worker: &mut Worker, dictionary: &mut Dictionary) -> Attempt {
        let mut loaded = Tick::new(0);
        let fill = |world: &mut World| {
            load(self.function, dictionary, self.request.dynamic_lds_bytes, world).map(|tick| loaded = tick)
        };
        let world = match worker.run(fill) {
            Ok(world) => world,
            Err(failure) => return failure.into(),
        };
        let result = self.conclude(loaded, dictionary, world);
        // The fault that these classes steer round lies beyond LLVM's scheduler too.
        let kept = world.get_resource::<KeptOutOfVcc>().filter(|kept| result.is_err() && !kept.0.is_empty());
        let classes = kept.and_then(|kept| Edits::of_classes(self.function, &kept.0, dictionary).ok());
        let measured = (!self.request.statistics.is_empty()).then(|| FunctionResult {
            name: self.function.name.text().into_owned(),
            diagnostics: world.resource::<Diagnostics>().0.clone(),
            value: Measurement::take(world),
        });
        Attempt { result, classes, measured }
    }

    fn conclude(
        &self,
        loaded: Tick,
        dictionary: &mut Dictionary,
        world: &mut World,
    ) -> Result<(Edits, Vec<(Level, String)>), Failure> {
        let Diagnostics(diagnostics) = world.resource();
        if let Some(failure) = diagnostics.iter().find(|diagnostic| diagnostic.severity > Severity::Note) {
            return Err(match failure.severity {
                Severity::Rejected => {
                    Failure::fault(format!("the checker rejected the result: {}", failure.message))
                }
                _ => failure.message.as_str().into(),
            });
        }
        if world.contains_resource::<ScheduleSummary>() && world.resource::<KernelAttributes>().names_strategy
        {
            return Err(Failure::expected(KernelAttributes::NAMES_STRATEGY));
        }
        let allocation = world.get_resource::<Allocation>();
        if let Some(no_room) = world.get_resource::<NoRoom>() {
            return Err(Failure::expected(no_room.to_string()));
        }
        let name = self.function.name.text();
        let notes = diagnostics.iter().map(|note| format!("wavelift: in `{name}`: {}", note.message));
        let mut messages: Vec<_> = notes.map(|text| (Level::Remark, text)).collect();
        if let Some(Allocation::LeftToLlc(obstacle)) = allocation {
            messages.push(self.left_to("allocator", &Failure::expected(obstacle.to_string())));
        }
        repair_undef_writes(world);
        Ok((Edits::since(loaded, self.function, dictionary, world)?, messages))
    }

    fn left_to(&self, pass: &str, Failure { level, cause, .. }: &Failure) -> (Level, String) {
        (*level, format!("wavelift: `{}` is left to LLVM's own {pass}: {cause}", self.function.name.text()))
    }

    fn record(&self, measured: &FunctionResult<Measurement>, failure: Option<&Failure>) -> Record {
        let record = Record::new(&self.function.file.text(), measured);
        match failure {
            Some(failure) => record.left_to_llc(&failure.cause),
            None => record.scheduled_by(PLUGIN),
        }
    }

    /// The compilers of a parallel build can share a file.
    fn write(&self, record: Record) -> Result<(), (Level, String)> {
        let path = Path::new(OsStr::from_bytes(&self.request.statistics));
        wavelift::stats::append(path, &[record]).map_err(|error| {
            (Level::Error, format!("wavelift: cannot write statistics to {}: {error}", path.display()))
        })
    }
}

#[cfg(test)]
mod tests {
    use bevy_ecs::system::ResMut;
    use wavelift::components::Span;

    use super::*;
    use crate::fork::{Fork, request};

    fn outcome_of(pipeline: Pipelines) -> (bool, Vec<(Level, String)>) {
        let request = request(PassKind::Allocate);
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
        let outcome = outcome_of(|_, _| Pipeline::none().then("explode", explode));
        assert_eq!(outcome, handed_back("internal error: out of range"));
        assert_eq!(outcome_of(|_, _| Pipeline::none()), (true, Vec::new()));
    }

    fn reject(mut diagnostics: ResMut<Diagnostics>) {
        diagnostics.report(Severity::Rejected, Span::EMPTY, "a load passed a store");
    }

    #[test]
    fn a_rejected_allocation_leaves_the_schedule() {
        let outcome = outcome_of(|pass, _| match pass {
            PassKind::Allocate => Pipeline::none().then("reject", reject),
            _ => Pipeline::none(),
        });
        let warning = "wavelift: `f` is left to LLVM's own allocator: the checker rejected the result: a load passed a store";
        assert_eq!(outcome, (true, vec![(Level::Warning, warning.to_owned())]));
    }

    #[test]
    fn a_rejected_result_is_not_applied() {
        let outcome = outcome_of(|_, _| Pipeline::none().then("reject", reject));
        assert_eq!(outcome, handed_back("the checker rejected the result: a load passed a store"));
    }
}
