//! Builds a kernel with plain llc, `wavelift compile` and the plugin, launches each build on the
//! [interpreter](crate::interpreter::device), and compares the memory that they leave.

mod given;
mod summary;
mod tools;

use std::collections::BTreeSet;
use std::fmt;

pub use given::Setting;
pub use summary::Summary;
pub use tools::{Gpu, Tools};
use wavelift::llc::{AllocatorFault, Figures, read_target};

use crate::interpreter::device::{Build, Launch, Stop};
use crate::opencl::Program;

/// A way from IR to code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// Plain llc.
    Llc,
    /// The engine's own build under `wavelift compile`, even if the command keeps another.
    Engine,
    /// The output of `wavelift compile`.
    Compile,
    /// llc with the plugin.
    Plugin,
}

/// What is wrong with a build, or keeps it from being judged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    /// There is no build.
    #[error("{0}")]
    NotBuilt(String),
    /// The launch did not finish.
    #[error(transparent)]
    Stopped(#[from] Stop),
    /// The launch left other bytes than it should.
    #[error("{count} words of buffer {buffer} differ: word {word} is {found:#x}, not {expected:#x}")]
    Differs {
        /// Which buffer, counted from zero.
        buffer: usize,
        /// How many of its words differ.
        count: usize,
        /// The first of those.
        word: usize,
        /// What it holds.
        found: u32,
        /// What it should hold.
        expected: u32,
    },
    /// The build is wrong, and shows a known fault of llc's.
    #[error("it is wrong, and {0}")]
    Allocator(AllocatorFault),
    /// A given kernel's result depends on the order of waves or on what nothing has set, so there is no reference.
    #[error("two launches of plain llc's build differ: the kernel races, or reads what nothing has set")]
    NoReference,
}

/// A launch, and what it must leave in its buffers.
pub struct Trial {
    /// The launch.
    pub launch: Launch,
    /// The bytes of each buffer.
    pub expected: Vec<Vec<u8>>,
}

/// What became of one build.
pub struct Verdict {
    /// How it was made.
    pub route: Route,
    /// The build, if there is one.
    pub build: Option<Build>,
    /// What its launches ran, if all were right.
    pub result: Result<Coverage, Problem>,
}

/// What the launches of a build ran.
#[derive(Clone, Default)]
pub struct Coverage {
    /// The opcodes.
    pub opcodes: BTreeSet<String>,
    /// How many instructions there are.
    pub instructions: usize,
    /// How many of them ran.
    pub reached: usize,
}

/// What became of one module.
#[derive(Default)]
pub struct Outcome {
    /// Its IR.
    pub ir: String,
    /// One for each build.
    pub verdicts: Vec<Verdict>,
    /// If `compile` kept plain llc's build, what it said.
    pub kept_plain: Option<String>,
    /// Whether the plugin left one of its passes to LLVM.
    pub plugin_declined: bool,
}

impl Trial {
    /// The launch of a generated program, with the host's result.
    pub fn of(program: &Program) -> Self {
        Self { launch: program.launch(), expected: program.expected() }
    }

    /// Launches a build, and compares its buffers.
    pub fn judge(&self, build: &Build) -> Result<Coverage, Problem> {
        let finished = build.run(&self.launch)?;
        if finished.buffers.len() != self.expected.len() {
            return Err(Stop::Fault("the metadata lacks a buffer".into()).into());
        }
        for (buffer, (found, expected)) in finished.buffers.iter().zip(&self.expected).enumerate() {
            let pairs = words(found).zip(words(expected)).enumerate();
            let mut differing = pairs.filter(|(_, (found, expected))| found != expected);
            if let Some((word, (found, expected))) = differing.next() {
                return Err(Problem::Differs { buffer, count: 1 + differing.count(), word, found, expected });
            }
        }
        Ok(Coverage {
            opcodes: finished.opcodes,
            instructions: finished.instructions,
            reached: finished.reached,
        })
    }
}

fn known_fault(build: &Build) -> Option<AllocatorFault> {
    let figures = Figures::of(&build.assembly, read_target(&build.assembly).ok()?);
    figures.allocations.iter().find_map(|(name, _)| figures.fault(name))
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}

impl Tools {
    /// The IR of a generated program.
    pub fn ir_of(&self, program: &Program, gpu: &Gpu) -> Result<String, String> {
        self.clang(&program.to_string(), gpu, &["-cl-no-stdinc"])
    }

    /// Holds each build of a seed's program to the host's result.
    pub fn test_seed(&self, seed: u64, gpu: &Gpu) -> Outcome {
        let program = Program::new(seed);
        self.test(self.ir_of(&program, gpu), gpu, |_| Ok(vec![Trial::of(&program)]))
    }

    /// Holds each build of a module to the results of plain llc's.
    pub fn test_module(&self, ir: Result<String, String>, gpu: &Gpu, setting: &Setting) -> Outcome {
        self.test(ir, gpu, |plain| setting.trials(plain))
    }

    fn test(
        &self,
        ir: Result<String, String>,
        gpu: &Gpu,
        trials: impl FnOnce(&Build) -> Result<Vec<Trial>, Problem>,
    ) -> Outcome {
        let mut outcome = Outcome { ir: ir.clone().unwrap_or_default(), ..Outcome::default() };
        let builds = match ir {
            Ok(_) => self.build(gpu, &mut outcome),
            Err(error) => vec![(Route::Llc, Err(error))],
        };
        // Without plain llc's build, the others have nothing to live up to.
        let trials =
            match builds[0].1.as_ref().map_err(|error| Problem::NotBuilt(error.clone())).and_then(trials) {
                Ok(trials) => trials,
                Err(problem) => {
                    outcome.verdicts.push(Verdict {
                        route: Route::Llc,
                        build: builds[0].1.clone().ok(),
                        result: Err(problem),
                    });
                    return outcome;
                }
            };
        for (route, build) in builds {
            let result = build.as_ref().map_err(|error| Problem::NotBuilt(error.clone())).and_then(|build| {
                let is_same = |earlier: &&Verdict| earlier.build.as_ref() == Some(build);
                let known = outcome.verdicts.iter().find(is_same).map(|earlier| earlier.result.clone());
                known.unwrap_or_else(|| {
                    trials.iter().try_fold(Coverage::default(), |sum, trial| Ok(sum.and(trial.judge(build)?)))
                })
            });
            let result = result.map_err(|problem| match (&problem, &build) {
                (Problem::Differs { .. } | Problem::Stopped(Stop::Fault(_)), Ok(build)) => {
                    known_fault(build).map_or(problem, Problem::Allocator)
                }
                _ => problem,
            });
            outcome.verdicts.push(Verdict { route, build: build.ok(), result });
        }
        outcome
    }

    /// Plain llc's build, and then the others.
    fn build(&self, gpu: &Gpu, outcome: &mut Outcome) -> Vec<(Route, Result<Build, String>)> {
        let (mut builds, mut plain) = (Vec::new(), None);
        match self.wavelift.as_ref().map(|wavelift| self.compile(wavelift, &outcome.ir, gpu)) {
            Some(Ok(compiled)) => {
                if compiled.own.is_empty() {
                    builds.push((Route::Engine, Err(compiled.messages.trim().to_owned())));
                }
                builds.extend(compiled.own.into_iter().map(|build| (Route::Engine, Ok(build))));
                builds.push((Route::Compile, Ok(compiled.kept)));
                outcome.kept_plain = compiled.kept_plain.then_some(compiled.messages);
                plain = compiled.plain;
            }
            Some(Err(error)) => builds.push((Route::Compile, Err(error))),
            None => {}
        }
        builds.insert(0, (Route::Llc, plain.map_or_else(|| self.llc(&outcome.ir, gpu, &[]), Ok)));
        if let Some(plugin) = &self.plugin {
            let build = self.llc(&outcome.ir, gpu, &[&format!("-load={}", plugin.display())]);
            outcome.plugin_declined = build.as_ref().is_ok_and(|build| build.listing.contains("wavelift: "));
            builds.push((Route::Plugin, build));
        }
        builds
    }
}

impl Verdict {
    /// Some generated kernels have a limit so low that plain llc cannot build them.
    fn is_beyond_llc(&self) -> bool {
        let is_short =
            |cause: &str| cause.contains("ran out of registers") || cause.contains("no registers from class");
        self.route == Route::Llc && matches!(&self.result, Err(Problem::NotBuilt(cause)) if is_short(cause))
    }
}

impl Coverage {
    fn and(mut self, other: Self) -> Self {
        self.opcodes.extend(other.opcodes);
        Self {
            instructions: self.instructions + other.instructions,
            reached: self.reached + other.reached,
            ..self
        }
    }
}

impl Outcome {
    /// A line for each build that has a problem, and for each fault that `compile` has caught by itself.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let warnings =
            self.kept_plain.iter().flat_map(|said| said.lines()).filter(|line| line.starts_with("warning"));
        self.verdicts
            .iter()
            .filter(|verdict| !verdict.is_beyond_llc())
            .filter_map(|verdict| Some(format!("{}: {}", verdict.route, verdict.result.as_ref().err()?)))
            .chain(warnings.map(str::to_owned))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}
