//! From IR to code, with llc on both sides of the engine.
//!
//! llc runs up to its scheduler and prints MIR; the engine schedules that; a second llc, with its
//! scheduler off, allocates registers and emits the code. A `Recipe` is one way to make that last run.
//! Where there are several, each is built as assembly, and [`choose`] keeps one by what the allocator
//! really needed.

mod assembly;
mod choose;
mod estimate;
mod plugin;
mod process;
mod source;
mod toolchain;

use std::path::Path;

use ahash::AHashMap;
use rayon::prelude::*;
use wavelift_components::Severity;

pub use assembly::read_allocations;
pub use choose::choose;
pub use plugin::{PLUGIN, Plugin, PluginBuild};
use process::Printed;
use source::Machine;
pub use source::Source;
pub use toolchain::{LLVM_VERSION, ToolError, Toolchain};

use crate::mir::{Module, ReadOptions};
use crate::stats::{Allocation, Measurement, Record};
use crate::{Engine, EngineError, FunctionResult, Message, Pipeline};

/// How [`Compiled::built_by`] names a build without the engine.
pub const PLAIN_LLC: &str = "llc";

const STOP: &str = "-stop-before=machine-scheduler";
/// `-start-after` would skip whole-quad mode, which llc inserts behind the scheduler.
const RESUME: [&str; 2] = ["-x=mir", "-start-before=machine-scheduler"];
const NO_SCHEDULER: &str = "-enable-misched=false";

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
    /// Whether to try plain llc too. With several pipelines, and on IR with calls, it always is.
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
    /// What the engine made of each function: with that pipeline, or else with the first.
    pub functions: Vec<FunctionResult<Measurement>>,
    /// What llc's allocator really needed for each function.
    pub allocations: Vec<(String, Allocation)>,
    /// What the passes and llc said, and why this build was kept.
    pub messages: Vec<Message>,
}

impl Compiled {
    /// Each function's statistics, for an input of this name.
    pub fn records(&self, file: &str) -> Vec<Record> {
        let allocations: AHashMap<_, _> =
            self.allocations.iter().map(|(name, figures)| (name, *figures)).collect();
        let complete = |record: Record| Record {
            built_by: Some(self.built_by.clone()),
            allocation: allocations.get(&record.function).copied(),
            after: record.after.filter(|_| self.built_by != PLAIN_LLC),
            ..record
        };
        self.functions.iter().map(|function| complete(Record::new(file, function))).collect()
    }
}

/// One way to have llc emit a module's code.
struct Recipe<'a> {
    name: &'a str,
    arguments: Vec<&'a str>,
    input: &'a [u8],
}

/// A module after one pipeline.
struct Scheduled<'a> {
    name: &'a str,
    mir: String,
    functions: Vec<FunctionResult<Measurement>>,
}

/// A recipe's assembly.
struct Trial {
    printed: Printed,
    allocations: Vec<(String, Allocation)>,
}

/// The best of the recipes that were tried, in the form that was asked for.
struct Build {
    built_by: String,
    tried: usize,
    printed: Printed,
    allocations: Vec<(String, Allocation)>,
}

impl Compiler {
    /// Compiles one module.
    ///
    /// If the checker rejects a function, or llc fails on the engine's result, plain llc builds the module, and
    /// the messages say why.
    pub fn compile(&self, source: &Source) -> Result<Compiled, CompileError> {
        let is_mir = matches!(source, Source::Mir(_));
        let parse = |bytes| Module::from_bytes(bytes).map_err(EngineError::from);
        let given = is_mir.then(|| parse(source.bytes().to_vec())).transpose()?;
        let machine = Machine::of(source, &self.read, &self.tools)?;
        let module = match given {
            Some(module) => module,
            None => parse(self.llc(&machine, &[STOP], source.bytes())?.output).map_err(in_llc_mir)?,
        };
        let locate = |error| if is_mir { error } else { in_llc_mir(error) };
        let mut scheduled = self.schedule(&module, &machine).map_err(locate)?;

        let mut plan = self.plan(&scheduled, is_mir);
        let build = |plan| self.build(plan, source, &module, &machine, &scheduled);
        let mut failure = None;
        let Build { built_by, tried, printed, allocations } = match build(plan) {
            // Under a very low limit, the allocator can run out of registers in one order and not in another.
            Err(CompileError::Tool(error @ ToolError::Failed { .. })) if plan.needs_engine() => {
                plan = Plan::PlainLlc("llc could not finish wavelift's build");
                failure = Some(Message::note(error.to_string()));
                build(plan)?
            }
            other => other?,
        };

        let shown =
            scheduled.iter().position(|each| each.is_rejected() || each.name == built_by).unwrap_or(0);
        let functions = scheduled.get_mut(shown).map(|each| std::mem::take(&mut each.functions));
        let functions = functions.unwrap_or_default();
        let mut messages = Message::of_functions(&functions, is_mir.then_some(&module));
        messages.retain(|message| built_by != PLAIN_LLC || message.severity > Severity::Note);
        messages.extend(failure);
        messages.extend(plan.explain(&built_by, tried).map(Message::note));
        let warnings = printed.warnings.trim();
        messages.extend((!warnings.is_empty()).then(|| Message::note(format!("llc says: {warnings}"))));
        Ok(Compiled { code: printed.output, built_by, functions, allocations, messages })
    }

    /// Makes the builds that the plan asks for, and keeps the best.
    fn build(
        &self,
        plan: Plan,
        source: &Source,
        module: &Module,
        machine: &Machine,
        scheduled: &[Scheduled],
    ) -> Result<Build, CompileError> {
        let is_mir = matches!(source, Source::Mir(_));
        let unscheduled = match is_mir && plan.needs_plain_llc() {
            true => loadable(module, machine)?,
            false => String::new(),
        };
        let plain = match is_mir {
            true => Recipe { name: PLAIN_LLC, arguments: RESUME.to_vec(), input: unscheduled.as_bytes() },
            false => Recipe { name: PLAIN_LLC, arguments: Vec::new(), input: source.bytes() },
        };
        let ours = scheduled.iter().filter(|_| plan.needs_engine()).map(Scheduled::recipe);
        let recipes: Vec<_> = ours.chain(plan.needs_plain_llc().then_some(plain)).collect();
        let any = scheduled.first().map_or(&[][..], |first| &first.functions);
        let (winner, trial) = self.try_all(machine, &recipes, any)?;
        let (allocations, printed) = trial.map(|trial| (trial.allocations, trial.printed)).unzip();
        Ok(Build {
            built_by: recipes[winner].name.to_owned(),
            tried: recipes.len(),
            printed: self.emit(machine, &recipes[winner], printed)?,
            allocations: allocations.unwrap_or_default(),
        })
    }

    /// The result of each pipeline, unless an earlier one gave the same.
    fn schedule(&self, module: &Module, machine: &Machine) -> Result<Vec<Scheduled<'_>>, EngineError> {
        let mut distinct: Vec<Scheduled> = Vec::new();
        for (name, pipeline) in &self.pipelines {
            let engine = Engine::new(pipeline.clone(), machine.read.clone());
            let optimised = engine.optimise_with(module, Measurement::take)?;
            let next = Scheduled { name, mir: optimised.text(module), functions: optimised.functions };
            if next.is_rejected() || distinct.iter().all(|earlier| earlier.mir != next.mir) {
                distinct.push(next);
            }
        }
        Ok(distinct)
    }

    fn plan(&self, scheduled: &[Scheduled], is_mir: bool) -> Plan {
        let any = |holds: fn(&Measurement) -> bool| {
            scheduled.iter().flat_map(|each| &each.functions).any(|function| holds(&function.value))
        };
        if scheduled.is_empty() {
            Plan::PlainLlc("no pipeline was given")
        } else if scheduled.iter().any(Scheduled::is_rejected) {
            Plan::PlainLlc("the checker rejected a schedule")
        } else if any(|function| function.has_iglp_opt) {
            Plan::PlainLlc("it uses IGLP_OPT, which only llc's scheduler carries out")
        } else if self.tries_plain_llc || self.pipelines.len() > 1 {
            Plan::Search
        } else if !is_mir && any(|function| function.has_calls) {
            Plan::CompareForCalls
        } else {
            Plan::Engine
        }
    }

    /// The index of the best recipe, and its assembly if that had to be made. Of several, the last is plain llc.
    fn try_all(
        &self,
        machine: &Machine,
        recipes: &[Recipe],
        functions: &[FunctionResult<Measurement>],
    ) -> Result<(usize, Option<Trial>), ToolError> {
        if recipes.len() == 1 && self.emit != Emit::Asm && !self.reads_allocations {
            return Ok((0, None));
        }
        let try_one = |recipe: &Recipe| {
            let printed = self.llc(machine, &recipe.arguments, recipe.input)?;
            let mut allocations = read_allocations(&String::from_utf8_lossy(&printed.output), machine.target);
            if self.read.dynamic_lds_bytes > 0 {
                cap_occupancy(&mut allocations, functions);
            }
            Ok(Trial { printed, allocations })
        };
        let trials: Vec<Result<Trial, ToolError>> = recipes.par_iter().with_max_len(1).map(try_one).collect();
        let mut trials = trials.into_iter().collect::<Result<Vec<_>, _>>()?;
        let builds: Vec<_> = trials.iter().map(|trial| &trial.allocations[..]).collect();
        let last = builds.len() - 1;
        let winner = choose(builds[last], &builds[..last]).unwrap_or(last);
        Ok((winner, Some(trials.swap_remove(winner))))
    }

    /// The output of a recipe, whose `assembly` may be known.
    fn emit(
        &self,
        machine: &Machine,
        recipe: &Recipe,
        assembly: Option<Printed>,
    ) -> Result<Printed, ToolError> {
        let run =
            |file_type| self.llc(machine, &[&recipe.arguments[..], &[file_type]].concat(), recipe.input);
        match self.emit {
            Emit::Asm => assembly.map_or_else(|| run("-filetype=asm"), Ok),
            Emit::Obj => run("-filetype=obj"),
            Emit::Hsaco => {
                let object = run("-filetype=obj")?;
                Ok(Printed { output: self.tools.link(&object.output)?, ..object })
            }
        }
    }

    fn llc(&self, machine: &Machine, arguments: &[&str], input: &[u8]) -> Result<Printed, ToolError> {
        let common = machine.arguments.iter().map(String::as_str).chain(["-O3"]);
        self.tools.llc(common.chain(arguments.iter().copied()), input)
    }
}

impl Scheduled<'_> {
    fn recipe(&self) -> Recipe<'_> {
        Recipe {
            name: self.name,
            arguments: [&RESUME[..], &[NO_SCHEDULER]].concat(),
            input: self.mir.as_bytes(),
        }
    }

    fn is_rejected(&self) -> bool {
        self.functions.iter().any(FunctionResult::is_rejected)
    }
}

/// Who builds a module.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Plan {
    Engine,
    /// Plain llc alone, for this reason.
    PlainLlc(&'static str),
    /// Both, since a resumed llc no longer knows which registers a callee leaves alone.
    CompareForCalls,
    Search,
}

impl Plan {
    fn needs_engine(self) -> bool {
        !matches!(self, Self::PlainLlc(_))
    }

    fn needs_plain_llc(self) -> bool {
        self != Self::Engine
    }

    fn explain(self, winner: &str, tried: usize) -> Option<String> {
        let kept =
            if winner == PLAIN_LLC { "plain llc's".to_owned() } else { format!("wavelift's ({winner})") };
        match self {
            Self::Engine => None,
            Self::PlainLlc(reason) => Some(format!("the module was left to plain llc: {reason}")),
            Self::CompareForCalls => {
                Some(format!("the module has calls, so it was built with plain llc too; kept {kept}"))
            }
            Self::Search => Some(format!("of {tried} different builds, kept {kept}")),
        }
    }
}

/// The module as the engine writes it, with no pass run. llc cannot load all that it prints itself.
fn loadable(module: &Module, machine: &Machine) -> Result<String, EngineError> {
    Ok(Engine::new(Pipeline::none(), machine.read.clone()).optimise(module)?.text(module))
}

/// llc does not know of the LDS that is allocated at launch.
fn cap_occupancy(allocations: &mut [(String, Allocation)], functions: &[FunctionResult<Measurement>]) {
    let ceilings: AHashMap<_, _> =
        functions.iter().map(|function| (&function.name, function.value.max_waves)).collect();
    for (name, allocation) in allocations {
        let ceiling = ceilings.get(name).copied().unwrap_or(u32::MAX);
        allocation.occupancy = allocation.occupancy.map(|waves| waves.min(ceiling));
    }
}

/// An error's line is of no use where the user has never seen the MIR.
fn in_llc_mir(error: EngineError) -> EngineError {
    match error {
        EngineError::Input(mut error) => {
            let line = error.location.take().map(|at| format!(", line {}", at.line)).unwrap_or_default();
            error.message = format!("in the MIR from `llc {STOP}`{line}: {}", error.message);
            error.into()
        }
        other => other,
    }
}
