//! From IR to code, with llc on both sides of the engine.
//!
//! llc runs up to its scheduler and prints MIR; the engine schedules that; a second llc, with its
//! scheduler off, allocates registers and emits the code. llc also builds the module alone, and that build
//! is kept if the guard has an [`Objection`] to ours. Among several of ours, [`choose`] picks one by what
//! the allocator really needed.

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
mod source;
mod toolchain;

use std::path::Path;

use ahash::AHashMap;

pub use assembly::read_allocations;
use build::{Alone, Candidate, Ceilings, NO_SCHEDULER, RESUME};
pub use choose::choose;
pub use faults::AllocatorFault;
pub use guard::{Figures, Objection};
pub use interface::Interface;
pub use launch::read_target;
use plan::Plan;
pub use plugin::{PLUGIN, Plugin, PluginBuild};
pub(crate) use process::{Printed, run as run_tool};
use source::Machine;
pub use source::Source;
pub use toolchain::{LLVM_VERSION, ToolError, Toolchain};

use crate::mir::{Loss, LossKind, Module, ReadOptions};
use crate::stats::{Allocation, Measurement, Record};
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
    /// The scheduling pipelines to try, with their names.
    pub pipelines: Vec<(String, Pipeline)>,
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
    /// What llc's allocator really needed for each function.
    pub allocations: Vec<(String, Allocation)>,
    /// What the passes and llc said, and why this build was kept.
    pub messages: Vec<Message>,
    /// The functions that have LLVM's schedule, though the build is a pipeline's.
    pub handed_back: Vec<String>,
    /// The standard error of the program that emitted the code.
    pub(crate) said: String,
    gpu: &'static str,
}

impl Compiled {
    /// Each function's statistics, for an input of this name.
    pub fn records(&self, file: &str) -> Vec<Record> {
        let allocations: AHashMap<_, _> =
            self.allocations.iter().map(|(name, figures)| (name, *figures)).collect();
        let complete = |record: Record| {
            let built_by =
                if self.handed_back.contains(&record.function) { PLAIN_LLC } else { &self.built_by };
            Record {
                built_by: Some(built_by.to_owned()),
                allocation: allocations.get(&record.function).copied(),
                after: record.after.filter(|_| built_by != PLAIN_LLC),
                ..record
            }
        };
        if self.functions.is_empty() {
            let unread = |(name, _): &(String, _)| complete(Record::unmeasured(file, name, self.gpu));
            return self.allocations.iter().map(unread).collect();
        }
        self.functions.iter().map(|function| complete(Record::new(file, function))).collect()
    }
}

/// A module after one pipeline.
struct Scheduled<'a> {
    name: &'a str,
    mir: String,
    functions: Vec<FunctionResult<Measurement>>,
    losses: Vec<(String, Loss)>,
}

impl Compiler {
    /// Compiles one module.
    ///
    /// Plain llc's build is kept if the guard objects to the engine's, if the checker rejects a function, or if
    /// the engine or llc fails on the way through MIR. The messages then say why.
    pub fn compile(&self, source: &Source) -> Result<Compiled, CompileError> {
        self.compile_by(Plan::Guarded, source, None)
    }

    /// As [`Self::compile`], without the guard and the build that it needs.
    pub fn compile_unguarded(&self, source: &Source) -> Result<Compiled, CompileError> {
        self.compile_by(Plan::Unguarded, source, None)
    }

    /// As [`Self::compile`], with another compiler for the plain build.
    pub(crate) fn compile_beside(&self, source: &Source, alone: Alone) -> Result<Compiled, CompileError> {
        self.compile_by(Plan::Guarded, source, Some(alone))
    }

    fn compile_by(
        &self,
        usual: Plan,
        source: &Source,
        alone: Option<Alone>,
    ) -> Result<Compiled, CompileError> {
        let given = match source {
            Source::Mir(bytes) => Some(parse(bytes.clone())?),
            _ => None,
        };
        let machine = Machine::of(source, &self.read, &self.tools)?;
        let resumed = given.as_ref().map(|module| Resumable::new(module, &machine)).transpose()?;
        let has_ir = given.is_none();
        let unscheduled = given.map_or_else(|| self.select(source, &machine), |module| Ok(Ok(module)))?;
        let (mut scheduled, mut plan) = match &unscheduled {
            Ok(module) => match self.schedule(module, &machine, usual, has_ir) {
                Err(error) if has_ir => (Vec::new(), Plan::without(error)),
                other => other?,
            },
            Err(plan) => (Vec::new(), plan.clone()),
        };
        let unscheduled = unscheduled.as_ref().ok();
        let hand_back = |names: &[String]| {
            self.with_llvms_schedules(&machine, unscheduled?, &scheduled.first()?.mir, names)
        };

        let plain = match &resumed {
            Some(resumed) => resumed.candidate(PLAIN_LLC),
            None => Candidate { alone, ..Candidate::plain(PLAIN_LLC, source) },
        };
        let counts = scheduled.first().map(|first| user_sgpr_counts(&first.losses)).unwrap_or_default();
        let ours = scheduled.iter().filter(|_| plan.needs_engine()).map(|each| each.candidate(&counts));
        let candidates: Vec<_> = ours.chain([plain]).collect();
        let (ours, plain) = candidates.split_at(candidates.len() - 1);
        let functions =
            scheduled.iter().flat_map(|each| &each.functions).filter(|_| self.read.dynamic_lds_bytes > 0);
        let ceilings: Ceilings =
            functions.map(|function| (&*function.name, function.value.max_waves)).collect();

        let planned = if plan.needs_plain_llc() { &candidates } else { ours };
        let build = match self.build(&machine, planned, plan.rule(), &ceilings, hand_back) {
            // Under a very low limit, the allocator can run out of registers in one order and not in another.
            Err(error @ (ToolError::Failed { .. } | ToolError::NoDescriptor { .. }))
                if plan.needs_engine() =>
            {
                plan = Plan::after_failure(&format!("llc could not finish wavelift's build: {error}"));
                self.build(&machine, plain, plan.rule(), &ceilings, |_| None)?
            }
            other => other?,
        };

        let is_shown = |each: &Scheduled| each.is_rejected() || each.name == build.built_by;
        let shown = scheduled.iter().position(is_shown).unwrap_or(0);
        let functions = scheduled.get_mut(shown).map(|each| std::mem::take(&mut each.functions));
        let functions = functions.unwrap_or_default();
        let mut messages = Message::of_functions(&functions, unscheduled.filter(|_| !has_ir));
        messages.retain(|message| build.built_by != PLAIN_LLC || message.is_error());
        messages.extend(plan.explain(&build));
        let warnings = build.printed.warnings.trim();
        messages.extend((!warnings.is_empty()).then(|| Message::note(format!("llc says: {warnings}"))));
        Ok(Compiled {
            code: build.printed.output,
            built_by: build.built_by,
            functions,
            allocations: build.allocations,
            messages,
            handed_back: build.handed_back,
            said: build.printed.warnings,
            gpu: machine.target.gpu(),
        })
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
        module: &Module,
        machine: &Machine,
        usual: Plan,
        has_ir: bool,
    ) -> Result<(Vec<Scheduled<'_>>, Plan), EngineError> {
        let mut distinct: Vec<Scheduled> = Vec::new();
        for (name, pipeline) in &self.pipelines {
            let engine = Engine::new(pipeline.clone(), machine.read.clone());
            let optimised = engine.optimise_despite_losses(module, Measurement::take)?;
            let mir = optimised.text(module);
            let next = Scheduled { name, mir, functions: optimised.functions, losses: optimised.losses };
            if next.is_rejected() || distinct.iter().all(|earlier| earlier.mir != next.mir) {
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
        } else if any(|function| function.has_iglp_opt) {
            Plan::by_design("it uses IGLP_OPT, which only llc's scheduler carries out")
        } else if self.tries_plain_llc || self.pipelines.len() > 1 {
            Plan::Search
        } else if has_ir && usual.needs_plain_llc() && any(|function| function.has_calls) {
            Plan::CompareForCalls
        } else {
            usual
        }
    }
}

impl Scheduled<'_> {
    fn candidate<'a>(&'a self, user_sgpr_counts: &'a [(String, u32)]) -> Candidate<'a> {
        let arguments = [&RESUME[..], &[NO_SCHEDULER]].concat();
        Candidate { name: self.name, arguments, input: self.mir.as_bytes(), user_sgpr_counts, alone: None }
    }

    fn is_rejected(&self) -> bool {
        self.functions.iter().any(FunctionResult::is_rejected)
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
