//! From IR to code, with llc on both sides of the engine.
//!
//! llc runs up to its scheduler and prints MIR; the engine schedules that and allocates its vector registers;
//! a second llc, with its scheduler off, allocates the rest and emits the code. llc also builds the module alone.
//! If the guard has an [`Objection`] to ours, our schedule with llc's allocator is tried, and then the plain
//! build is kept. Among several of ours, [`choose`] picks one by what the final code really needs.

mod assembly;
mod build;
mod choose;
mod descriptor;
mod estimate;
mod faults;
mod guard;
mod interface;
mod launch;
mod mix;
mod plan;
mod plugin;
mod process;
mod scheduled;
mod source;
mod stages;
mod toolchain;

use std::path::Path;

use ahash::AHashMap;
use wavelift_components::target::KernelAttributes;

pub(crate) use assembly::FUNCTION_START;
pub use assembly::read_allocations;
use build::{Alone, Build, Candidate, Ceilings, RESUME};
pub use choose::choose;
pub use faults::AllocatorFault;
pub(crate) use faults::holder_of_sgprs;
pub use guard::{Figures, Objection};
pub use interface::Interface;
pub use launch::read_target;
use mix::{Cause, Mixer};
use plan::Plan;
pub use plugin::{PLUGIN, Plugin, PluginBuild};
pub(crate) use process::{Printed, run as run_tool};
use scheduled::Scheduled;
use source::Machine;
pub use source::Source;
pub(crate) use toolchain::usual_names;
pub use toolchain::{LLVM_VERSION, ToolError, Toolchain};

use crate::mir::{Loss, LossKind, Module, ReadOptions};
use crate::stats::{Allocation, Allocator, Measurement, Record};
use crate::{Engine, EngineError, FunctionResult, Message, Pipeline};

/// How [`Compiled::built_by`] names a build without the engine.
pub const PLAIN_LLC: &str = "llc";

const STOP: &str = "-stop-before=machine-scheduler";

/// The form of the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Emit {
    /// Assembly
    #[default]
    Asm,
    /// A relocatable object
    Obj,
    /// A linked code object, which the HIP and HSA runtimes load
    Hsaco,
}

impl Emit {
    /// The form that a file's ending stands for.
    pub fn of_file(path: &Path) -> Option<Self> {
        [Self::Asm, Self::Obj, Self::Hsaco]
            .into_iter()
            .find(|form| path.extension() == Some(form.ending().as_ref()))
    }

    /// The usual ending of such a file.
    pub fn ending(self) -> &'static str {
        match self {
            Self::Asm => "s",
            Self::Obj => "o",
            Self::Hsaco => "hsaco",
        }
    }
}

/// Why a module was not compiled.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    /// The module is for no GPU that the engine knows.
    #[error("{0}")]
    Unusable(String),
    /// llc or the linker failed.
    #[error(transparent)]
    Tool(#[from] ToolError),
    /// The engine cannot take the MIR.
    #[error(transparent)]
    Engine(#[from] EngineError),
}

/// Compiles modules. It may be shared between threads.
#[derive(Clone)]
pub struct Compiler {
    /// The programs to run.
    pub tools: Toolchain,
    /// The form of the output.
    pub emit: Emit,
    /// The GPU for modules that name none.
    pub read: ReadOptions,
    /// The pipelines to try, with their names. Each schedules, and may allocate.
    pub pipelines: Vec<(String, Pipeline)>,
    /// A pipeline that only schedules. It takes the functions whose allocation the checker rejects, llc cannot
    /// finish or the guard objects to, before plain llc does.
    pub fallback: Option<Pipeline>,
    /// Whether plain llc's build is kept wherever it is better, and not only where the guard objects. With
    /// several pipelines, and on IR with calls, it always is.
    pub tries_plain_llc: bool,
    /// Whether [`Compiled::allocations`] is wanted even where it costs a further run of llc.
    pub reads_allocations: bool,
}

/// A compiled module.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The output.
    pub code: Vec<u8>,
    /// The name of the pipeline whose build was kept, or [`PLAIN_LLC`].
    pub built_by: String,
    /// What the engine made of each function: with that pipeline, or else with the first. Empty if it could not
    /// take the module.
    pub functions: Vec<FunctionResult<Measurement>>,
    /// What each function's final code really needs.
    pub allocations: Vec<(String, Allocation)>,
    /// What the passes and llc said, and why this build was kept.
    pub messages: Vec<Message>,
    /// The functions that have LLVM's schedule, though the build is a pipeline's.
    pub handed_back: Vec<String>,
    /// The standard error of the program that emitted the code.
    pub(crate) said: String,
    /// Why functions were left to plain llc.
    why_plain: String,
    gpu: &'static str,
}

impl Compiled {
    /// Each function's statistics, for an input of this name.
    pub fn records(&self, file: &str) -> Vec<Record> {
        let allocations: AHashMap<_, _> =
            self.allocations.iter().map(|(name, figures)| (name, *figures)).collect();
        let names_strategy =
            |name: &str| self.functions.iter().any(|it| it.value.names_strategy && it.name == name);
        let complete = |record: Record| {
            let record = Record { allocation: allocations.get(&record.function).copied(), ..record };
            match self.built_by == PLAIN_LLC || self.handed_back.contains(&record.function) {
                true if names_strategy(&record.function) => {
                    record.left_to_llc(KernelAttributes::NAMES_STRATEGY)
                }
                true => record.left_to_llc(&self.why_plain),
                false => record.scheduled_by(&self.built_by),
            }
        };
        if self.functions.is_empty() {
            let unread = |(name, _): &(String, _)| complete(Record::unmeasured(file, name, self.gpu));
            return self.allocations.iter().map(unread).collect();
        }
        self.functions.iter().map(|function| complete(Record::new(file, function))).collect()
    }
}

impl Compiler {
    /// Compiles one module.
    ///
    /// Plain llc's build is kept if the guard objects to the engine's, if the checker rejects a function, or if
    /// the engine or llc fails on the way through MIR, and [`Self::fallback`] does no better. The messages say why.
    pub fn compile(&self, source: &Source) -> Result<Compiled, CompileError> {
        self.compile_by(Plan::Guarded, source, None, None)
    }

    /// As [`Self::compile`], without the guard and the build that it needs.
    pub fn compile_unguarded(&self, source: &Source) -> Result<Compiled, CompileError> {
        self.compile_by(Plan::Unguarded, source, None, None)
    }

    /// As [`Self::compile`], with another compiler for the plain build.
    pub(crate) fn compile_beside(&self, source: &Source, alone: Alone) -> Result<Compiled, CompileError> {
        self.compile_by(Plan::Guarded, source, Some(alone), None)
    }

    fn compile_by(
        &self,
        usual: Plan,
        source: &Source,
        alone: Option<Alone>,
        selected: Option<Module>,
    ) -> Result<Compiled, CompileError> {
        let given = match source {
            Source::Mir(bytes) => Some(parse(bytes.clone())?),
            _ => None,
        };
        let machine = Machine::of(source, &self.read, &self.tools)?;
        let resumed = given.as_ref().map(|module| Resumable::new(module, &machine)).transpose()?;
        let has_ir = given.is_none();
        let unscheduled =
            given.or(selected).map_or_else(|| self.select(source, &machine), |module| Ok(Ok(module)))?;
        let mixer = unscheduled.as_ref().map(|module| Mixer::new(self, &machine, module));
        let (mut scheduled, mut plan) = match &mixer {
            Ok(mixer) => match self.schedule(mixer, &machine, usual, has_ir) {
                Err(error) if has_ir => (Vec::new(), Plan::without(error)),
                other => other?,
            },
            Err(plan) => (Vec::new(), Plan::clone(plan)),
        };
        let plain = match &resumed {
            Some(resumed) => Candidate { alone, ..resumed.candidate(PLAIN_LLC) },
            None => Candidate { alone, ..Candidate::plain(PLAIN_LLC, source) },
        };
        let mixer = mixer.ok();
        let build = loop {
            match self.build_as_planned(&machine, &plan, &scheduled, &plain, mixer.as_ref()) {
                // Under a very low limit, llc can run out of registers in one build and not in another.
                Err(error @ (ToolError::Failed { .. } | ToolError::NoDescriptor { .. }))
                    if plan.needs_engine() =>
                {
                    let why = format!("llc could not finish wavelift's build: {error}");
                    let retreat = |ours| {
                        mixer.as_ref()?.with_llcs_allocator(ours, Cause::Failure, |_| Some(why.clone()))
                    };
                    match scheduled.iter().find_map(retreat) {
                        Some(unallocated) => scheduled = vec![unallocated],
                        None => plan = Plan::after_failure(&why),
                    }
                }
                other => break other?,
            }
        };
        let given = unscheduled.as_ref().ok().filter(|_| !has_ir);
        Ok(self.conclude(build, plan, scheduled, given, machine.target.gpu()))
    }

    fn build_as_planned(
        &self,
        machine: &Machine,
        plan: &Plan,
        scheduled: &[Scheduled],
        plain: &Candidate,
        mixer: Option<&Mixer>,
    ) -> Result<Build, ToolError> {
        let counts = scheduled.first().map(|first| user_sgpr_counts(&first.losses)).unwrap_or_default();
        let ours = scheduled.iter().filter(|_| plan.needs_engine()).map(|each| each.candidate(&counts));
        let candidates: Vec<_> = ours.chain(plan.needs_plain_llc().then(|| plain.clone())).collect();
        let functions =
            scheduled.iter().flat_map(|each| &each.functions).filter(|_| self.read.dynamic_lds_bytes > 0);
        let ceilings: Ceilings =
            functions.map(|function| (&*function.name, function.value.max_waves)).collect();
        self.build(machine, &candidates, plan.rule(), &ceilings, scheduled.first().zip(mixer))
    }

    /// `given` is the input, if the user has seen it as MIR.
    fn conclude(
        &self,
        build: Build,
        plan: Plan,
        mut scheduled: Vec<Scheduled>,
        given: Option<&Module>,
        gpu: &'static str,
    ) -> Compiled {
        let (explanation, is_plain) = (plan.explain(&build), build.built_by == PLAIN_LLC);
        let is_shown = |each: &Scheduled| each.is_rejected() || each.name == build.built_by;
        let place = scheduled.iter().position(is_shown).unwrap_or(0);
        // A fault of the engine is told even if it is in a build that lost.
        let others = scheduled.iter().enumerate().filter(|&(index, _)| index != place);
        let faults: Vec<_> =
            others.flat_map(|(_, each)| &each.messages).filter(|each| each.is_error()).cloned().collect();
        let shown = build.mixed.or_else(|| (place < scheduled.len()).then(|| scheduled.swap_remove(place)));
        let (mut functions, mut handed_back, retreats) =
            shown.map(|shown| (shown.functions, shown.handed_back, shown.messages)).unwrap_or_default();
        handed_back.retain(|_| !is_plain);
        if self.fallback.is_some() && self.pipelines.len() > 1 && !is_plain {
            for function in &mut functions {
                let why = || Allocator::Llc("the search found that build best".to_owned());
                function.value.allocator.get_or_insert_with(why);
            }
        }

        let mut messages = Message::of_functions(&functions, given);
        messages.extend(retreats.into_iter().chain(faults));
        messages.retain(|message| !is_plain || message.is_error());
        let why_plain = explanation.as_ref().map(|message| message.text.clone()).unwrap_or_default();
        messages.extend(explanation);
        let warnings = build.printed.warnings.trim();
        messages.extend((!warnings.is_empty()).then(|| Message::note(format!("llc says: {warnings}"))));
        Compiled {
            code: build.printed.output,
            built_by: build.built_by,
            functions,
            allocations: build.allocations,
            messages,
            handed_back,
            said: build.printed.warnings,
            why_plain,
            gpu,
        }
    }

    /// Takes IR to the scheduler. Plain llc may still build what fails on the way, and the inner error says why.
    fn select(&self, source: &Source, machine: &Machine) -> Result<Result<Module, Plan>, ToolError> {
        let run = |ir: &[u8]| match self.llc(machine, &[STOP], ir) {
            Err(error @ ToolError::Failed { .. }) => {
                Ok(Err(Plan::after_failure(&format!("with {STOP}, {error}"))))
            }
            other => Ok(parse(other?.output).map_err(Plan::without)),
        };
        let selected = run(source.bytes())?;
        if let (Ok(module), Source::Ir(ir)) = (&selected, source)
            && let Some(reordered) = str::from_utf8(ir).ok().and_then(|ir| module.with_callees_first(ir))
        {
            return Ok(run(reordered.as_bytes())?.or(selected));
        }
        Ok(selected)
    }

    /// The result of each pipeline, unless an earlier one gave the same, and what to do with them.
    fn schedule(
        &self,
        mixer: &Mixer,
        machine: &Machine,
        usual: Plan,
        has_ir: bool,
    ) -> Result<(Vec<Scheduled>, Plan), EngineError> {
        let mut distinct: Vec<Scheduled> = Vec::new();
        for (name, pipeline) in &self.pipelines {
            let next = match Scheduled::new(name, pipeline, mixer.selected, &machine.read) {
                Ok(next) => mixer.after_rejection(&next).unwrap_or(next),
                Err(error @ EngineError::Panic(_)) => {
                    Scheduled { name: name.clone(), ..mixer.after_panic(&error.to_string()).ok_or(error)? }
                }
                Err(error) => return Err(error),
            };
            let next = mixer.with_named_strategies(&next).unwrap_or(next);
            let has_fault = next.is_rejected() || !next.messages.is_empty();
            if has_fault || distinct.iter().all(|earlier| earlier.mir != next.mir) {
                distinct.push(next);
            }
        }
        let plan = self.plan(&distinct, usual, has_ir);
        Ok((distinct, plan))
    }

    fn plan(&self, scheduled: &[Scheduled], usual: Plan, has_ir: bool) -> Plan {
        let Some(first) = scheduled.first() else { return Plan::by_design("no pipeline was given") };
        let any =
            |holds: fn(&Measurement) -> bool| first.functions.iter().any(|function| holds(&function.value));
        if scheduled.iter().any(Scheduled::is_rejected) {
            Plan::by_design("the checker rejected a schedule")
        } else if let Some((name, loss)) = lasting_loss(&first.losses) {
            Plan::by_design(&format!("in `{name}`, {loss}"))
        } else if self.tools.names_strategy()
            || any(|function| function.names_strategy) && scheduled.iter().any(|it| it.handed_back.is_empty())
        {
            Plan::by_design(KernelAttributes::NAMES_STRATEGY)
        } else if self.tries_plain_llc || self.pipelines.len() > 1 {
            Plan::Search
        } else if has_ir && usual.needs_plain_llc() && any(|function| function.has_calls) {
            Plan::CompareForCalls
        } else {
            usual
        }
    }
}

/// MIR that a user gave, with the repairs of the hand-off and no pass run.
struct Resumable {
    mir: String,
    user_sgpr_counts: Vec<(String, u32)>,
}

impl Resumable {
    fn new(module: &Module, machine: &Machine) -> Result<Self, EngineError> {
        let written =
            Engine::new(Pipeline::none(), machine.read.clone()).optimise_despite_losses(module, |_| ())?;
        match lasting_loss(&written.losses) {
            Some((_, loss)) => Err(loss.refusal(module).into()),
            None => {
                Ok(Self { mir: written.text(module), user_sgpr_counts: user_sgpr_counts(&written.losses) })
            }
        }
    }

    fn candidate<'a>(&'a self, name: &'a str) -> Candidate<'a> {
        let Self { mir, user_sgpr_counts } = self;
        Candidate { name, arguments: RESUME.to_vec(), input: mir.as_bytes(), user_sgpr_counts, alone: None }
    }
}

fn parse(bytes: Vec<u8>) -> Result<Module, EngineError> {
    Ok(Module::from_bytes(bytes)?)
}

/// The losses that are made up for in llc's output.
fn user_sgpr_counts(losses: &[(String, Loss)]) -> Vec<(String, u32)> {
    let count = |(name, loss): &(String, Loss)| match loss.kind {
        LossKind::UserSgprCount(count) => Some((name.clone(), count)),
        _ => None,
    };
    losses.iter().filter_map(count).collect()
}

/// The first of the others.
fn lasting_loss(losses: &[(String, Loss)]) -> Option<&(String, Loss)> {
    losses.iter().find(|(_, loss)| !matches!(loss.kind, LossKind::UserSgprCount(_)))
}
