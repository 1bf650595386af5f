//! Why a kernel needs its registers, in the terms of its source, and what to change.
//!
//! A [`Loader`] turns a file into [`Input`]s. A [`Study`] builds one as `compile` does, looks at each function
//! between scheduling and allocation, builds the nearest other settings, and yields an [`Explanation`] for each.
//! That is plain data; its [`Section`]s are the words that both the terminal and the page show.

mod debug_info;
mod explanation;
mod input;
mod peak;
mod settings;
mod source_text;
mod spelling;
mod spills;
mod terminal;
mod trials;
mod variant;
mod words;

use std::sync::{Arc, Mutex, PoisonError};

use ahash::AHashMap;
use bevy_ecs::prelude::*;
use wavelift_components::Function;
use wavelift_components::target::Target;
use wavelift_systems::analysis;

pub use debug_info::{DebugInfo, Place};
use explanation::Finding;
pub use explanation::{Budget, Explanation, Floor, Spills};
pub use input::{Form, Input, Loader};
pub use peak::{Group, Kind, Loop, Origin, Peak};
pub(crate) use peak::{fullest, trailer};
pub use settings::Cause;
pub use spills::Site;
pub use trials::Trial;
use trials::Workshop;
pub use words::{Part, Section};

use crate::batch::JobError;
use crate::llc::{CompileError, Compiled, Compiler, Figures, PLAIN_LLC, Printed};
use crate::mir::{Module, ReadOptions};
use crate::stats::{Allocation, Measurement, Record, demangle};
use crate::{Engine, FunctionResult, Message, Pipeline};

/// The last step of scheduling, after which the analyses are fresh and the registers still virtual.
const SCHEDULED: &str = "allocator-room";

/// How inputs are built.
#[derive(Clone)]
pub struct Method {
    /// The pipeline that schedules, and perhaps allocates.
    pub pipeline: Pipeline,
    /// As [`Compiler::fallback`].
    pub fallback: Option<Pipeline>,
    /// Whether code is generated. Without, there are no figures of the plain compiler, and no other settings.
    pub builds: bool,
}

/// An input, as MIR that is ready to be explained.
pub struct Study {
    input: Input,
    method: Method,
    module: Module,
    read: ReadOptions,
    debug: Arc<DebugInfo>,
    /// The plain compiler's build, or why there is none.
    plain: Result<Printed, String>,
}

/// The functions of an input, each with what the caller took from its world; and what the passes said.
pub type Explained<T> = (Vec<(Explanation, T)>, Vec<Message>);

type Seen<T> = Arc<Mutex<AHashMap<String, (Finding, T)>>>;

impl Study {
    /// Has llc take `input` to its scheduler, and build it alone. MIR is explained even if that fails.
    pub fn new(loader: &Loader, mut input: Input, method: Method) -> Result<Self, JobError> {
        let mut unbuilt = "no code was generated".to_owned();
        if input.form == Form::Mir && method.builds {
            input.tools = loader.tools().inspect_err(|cause| unbuilt = format!("{unbuilt}: {cause}")).ok();
        }
        let build = || match input.cached.as_ref().filter(|cached| cached.is_reproducible) {
            Some(cached) => {
                Some(Ok(Printed { output: cached.assembly.clone().into_bytes(), ..Printed::default() }))
            }
            None => Some(input.compiler()?.plain_build(&input.source)),
        };
        let (mir, plain) = rayon::join(|| input.mir(), || method.builds.then(build).flatten());
        let (module, read) = mir?;
        let plain = match plain {
            Some(Err(error)) if input.form != Form::Mir => return Err(input.in_own_terms(error)),
            Some(built) => built.map_err(|error| format!("{unbuilt}: {error}")),
            None => Err(unbuilt),
        };
        let debug = Arc::new(DebugInfo::new(module.source(), input.variables.take(), &input.folder));
        Ok(Self { input, method, module, read, debug, plain })
    }

    /// The input.
    pub fn input(&self) -> &Input {
        &self.input
    }

    /// Its MIR, and the options to read that with.
    pub fn mir(&self) -> (&Module, &ReadOptions) {
        (&self.module, &self.read)
    }

    /// Its debug information.
    pub fn debug_info(&self) -> &Arc<DebugInfo> {
        &self.debug
    }

    /// Explains the functions whose names hold `wanted`; or else the kernels, and the other functions that spill.
    pub fn explain(&self, wanted: Option<&str>) -> Result<(Vec<Explanation>, Vec<Message>), JobError> {
        let (mut found, messages) = self.run(|_| ())?;
        let has_kernels = found.iter().any(|(finding, ())| finding.explanation.is_kernel);
        let has_exact = found.iter().any(|(finding, ())| Some(&*finding.explanation.function) == wanted);
        found.retain(|(Finding { explanation: it, .. }, ())| match wanted {
            Some(name) if has_exact => it.function == name,
            Some(name) => it.function.contains(name) || it.name.contains(name),
            None => it.is_kernel || !has_kernels || it.vgpr_spills() > 0 && !input::is_twin(&it.function),
        });
        Ok((self.conclude(found).into_iter().map(|(explanation, ())| explanation).collect(), messages))
    }

    /// Explains all functions, and calls `take` on each one's world once it is scheduled.
    pub fn explain_with<T: Send + 'static>(
        &self,
        take: impl Fn(&World) -> T + Send + Sync + 'static,
    ) -> Result<Explained<T>, JobError> {
        let (found, messages) = self.run(take)?;
        Ok((self.conclude(found), messages))
    }

    fn compiler(&self, pipeline: Pipeline) -> Option<Compiler> {
        let (pipelines, fallback) = (vec![("default".to_owned(), pipeline)], self.method.fallback.clone());
        Some(Compiler { pipelines, fallback, ..self.input.compiler()? })
    }

    /// The method's pipeline, which also describes each function in `seen`.
    fn watched<T: Send + 'static>(
        &self,
        seen: Seen<T>,
        take: impl Fn(&World) -> T + Send + Sync + 'static,
    ) -> Pipeline {
        let (debug, label, form) = (self.debug.clone(), self.input.label.clone(), self.input.form);
        let mut pipeline = self.method.pipeline.clone();
        if pipeline.position(SCHEDULED).is_err() {
            pipeline = pipeline.followed_by(Pipeline::dag()).then(SCHEDULED, analysis::catch_up);
        }
        pipeline.after_each_step(move |step, world| {
            if step == SCHEDULED {
                let found = (Finding::of(world, &label, form, &debug), take(world));
                let name = world.resource::<Function>().name.clone();
                seen.lock().unwrap_or_else(PoisonError::into_inner).insert(name, found);
            }
        })
    }

    #[expect(clippy::type_complexity, reason = "it is `Explained`, before the trials")]
    fn run<T: Send + 'static>(
        &self,
        take: impl Fn(&World) -> T + Send + Sync + 'static,
    ) -> Result<(Vec<(Finding, T)>, Vec<Message>), JobError> {
        let seen = Seen::default();
        let pipeline = self.watched(seen.clone(), take);
        let failed = |error: CompileError| self.input.in_own_terms(error);
        let compiled = match self.compiler(pipeline.clone()).zip(self.plain.as_ref().ok()) {
            Some((compiler, plain)) => {
                let selected = (self.input.form != Form::Mir).then(|| self.module.clone());
                Some(compiler.compile_after(&self.input.source, plain, selected).map_err(failed)?)
            }
            None => None,
        };
        // A module that the engine cannot take is built all the same. Here that is an error, which this brings out.
        let functions = match compiled.as_ref().filter(|compiled| !compiled.functions.is_empty()) {
            Some(compiled) => compiled.functions.clone(),
            None => (Engine::new(pipeline, self.read.clone()).inspect(&self.module, Measurement::take))
                .map_err(|error| failed(error.into()))?,
        };
        let mut seen = std::mem::take(&mut *seen.lock().unwrap_or_else(PoisonError::into_inner));
        let mut found: Vec<_> = functions.iter().filter_map(|function| seen.remove(&function.name)).collect();
        self.add_builds(&mut found, &functions, compiled.as_ref());
        let mut messages =
            Message::of_functions(&functions, Some(&self.module).filter(|_| self.input.form == Form::Mir));
        let urgent = compiled.into_iter().flat_map(|compiled| compiled.messages).filter(Message::is_urgent);
        let further: Vec<_> = urgent.filter(|message| !messages.contains(message)).collect();
        messages.extend(further);
        Ok((found, messages))
    }

    fn add_builds<T>(
        &self,
        found: &mut [(Finding, T)],
        functions: &[FunctionResult<Measurement>],
        compiled: Option<&Compiled>,
    ) {
        let Some(target) = found.first().map(|(finding, _)| finding.setting.target) else { return };
        let records = compiled
            .map_or_else(|| functions.iter().map(|it| Record::new("", it)).collect(), |it| it.records(""));
        let records: AHashMap<_, _> = records.iter().map(|record| (&*record.function, record)).collect();
        let diagnostics: AHashMap<_, _> = functions.iter().map(|it| (&*it.name, &it.diagnostics)).collect();
        let cached = self.input.cached.as_ref().map(|cached| cached.assembly.as_bytes());
        let plain = cached.or(self.plain.as_ref().ok().map(|plain| &plain.output[..])).unwrap_or_default();
        let figures = allocations(plain, target, &self.read);
        let assemblies =
            [plain, compiled.map_or(&[], |compiled| &compiled.code)].map(String::from_utf8_lossy);
        let bodies = assemblies.each_ref().map(|assembly| spills::bodies(assembly));
        for (Finding { explanation, .. }, _) in found {
            let name = &*explanation.function;
            let sites = |side: usize| bodies[side].get(name).map(|body| spills::sites(body, &self.debug));
            explanation.spills =
                Spills { plain: sites(0).unwrap_or_default(), wavelift: sites(1).unwrap_or_default() };
            explanation.plain_compiler = if cached.is_some() { "Triton" } else { self.input.builder };
            explanation.plain = figures.get(name).copied();
            explanation.notes.extend(self.input.notes.iter().chain(self.plain.as_ref().err()).cloned());
            let said = diagnostics.get(name).into_iter().flat_map(|all| *all);
            explanation.notes.extend(said.map(|diagnostic| diagnostic.message.clone()));
            let Some(record) = records.get(name) else { continue };
            (explanation.wavelift, explanation.assigned) = (record.allocation, record.assigned);
            explanation.is_rejected = record.rejected && record.after == record.before;
            let why = record.why_llc.as_ref().map(|why| with_names(why, name));
            explanation.notes.extend(why.map(|why| match record.built_by.as_deref() {
                Some(PLAIN_LLC) => {
                    format!("wavelift keeps the plain build, though the peak is that of its own order: {why}")
                }
                _ => format!("wavelift leaves the vector registers to LLVM's allocator: {why}"),
            }));
        }
    }

    fn conclude<T>(&self, found: Vec<(Finding, T)>) -> Vec<(Explanation, T)> {
        let (mut findings, taken): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        if let Some((compiler, plain)) =
            self.compiler(self.method.pipeline.clone()).zip(self.plain.as_ref().ok())
        {
            Workshop { input: &self.input, compiler: &compiler, mir: self.module.source(), plain }
                .run(&mut findings);
        }
        let conclude = |Finding { explanation, .. }| Explanation {
            summary: words::summary(&explanation),
            ..explanation
        };
        findings.into_iter().map(conclude).zip(taken).collect()
    }
}

/// A message about `function`, in which the symbols between backquotes are named as in the source.
fn with_names(message: &str, function: &str) -> String {
    let message = message.replace(&format!("`{function}`"), "it");
    Vec::from_iter(message.split('`').map(|piece| demangle(piece).unwrap_or_else(|| piece.to_owned())))
        .join("`")
}

/// What each function of an assembly needs.
fn allocations(assembly: &[u8], target: Target, read: &ReadOptions) -> AHashMap<String, Allocation> {
    let figures = Figures::at_launch(&String::from_utf8_lossy(assembly), target, read.dynamic_lds_bytes);
    figures.allocations.into_iter().collect()
}
