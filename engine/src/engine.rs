//! Running a pipeline on all functions of a module, side by side.

use std::any::Any;
use std::cmp::Reverse;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bevy_ecs::prelude::*;
use rayon::prelude::*;
use wavelift_components::{Diagnostic, Diagnostics, Function, Severity};

use crate::mir::{Location, Loss, Module, ReadError, ReadOptions, Rewrite};
use crate::{Pipeline, Worker};

/// Why a module has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EngineError {
    /// The text cannot be read, or a pass cannot take the function.
    #[error(transparent)]
    Input(#[from] ReadError),
    /// A system panicked. That is a bug, in the engine or in a system of the caller's.
    #[error("internal error: {0}")]
    Panic(String),
}

impl EngineError {
    /// The error for what `catch_unwind` caught.
    pub fn from_panic(panic: &(dyn Any + Send)) -> Self {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::Panic(message.unwrap_or("a system panicked").to_owned())
    }

    /// The error as shown to a user, for a file of this name.
    pub fn render(&self, file: &str) -> String {
        match self {
            Self::Input(error) => error.render(file),
            Self::Panic(_) => format!("error: {file}: {self}"),
        }
    }
}

/// What became of one function.
#[derive(Clone, Debug)]
pub struct FunctionResult<T> {
    /// Its name.
    pub name: String,
    /// What the passes had to say. Their positions are in the module's source.
    pub diagnostics: Vec<Diagnostic>,
    /// What the caller took from its world.
    pub value: T,
}

impl<T> FunctionResult<T> {
    /// Whether the checker refused the result.
    pub fn is_rejected(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Rejected)
    }
}

/// A module after a pipeline.
#[derive(Clone, Debug)]
pub struct Optimised<T> {
    /// Each function's result, in the module's order.
    pub functions: Vec<FunctionResult<T>>,
    /// The changes to each function that was read from text.
    rewrites: Vec<Rewrite>,
    /// What a resumed llc will get wrong, each with its function's name.
    pub(crate) losses: Vec<(String, Loss)>,
}

impl<T> Optimised<T> {
    /// The new MIR file, in pieces that need not be joined to be written.
    pub fn pieces<'a>(&'a self, module: &'a Module) -> Vec<&'a str> {
        module.rewritten(&self.rewrites)
    }

    /// The new MIR file.
    pub fn text(&self, module: &Module) -> String {
        self.pieces(module).concat()
    }
}

/// Runs one pipeline on modules. It may be shared between threads, and spreads each module's
/// functions over the current rayon pool, largest first. Results never depend on the thread count.
pub struct Engine {
    pipeline: Pipeline,
    options: ReadOptions,
    idle_workers: Arc<Mutex<Vec<Worker>>>,
}

impl Engine {
    /// An engine for `pipeline`.
    pub fn new(pipeline: Pipeline, options: ReadOptions) -> Self {
        Self { pipeline, options, idle_workers: Arc::default() }
    }

    /// This engine with other options. The two share their idle worlds, so that one for each file costs little.
    pub fn reading(&self, options: ReadOptions) -> Self {
        Self { pipeline: self.pipeline.clone(), options, idle_workers: self.idle_workers.clone() }
    }

    /// Runs the pipeline and writes the new MIR. It refuses a module that llc would not build rightly from any MIR.
    pub fn optimise(&self, module: &Module) -> Result<Optimised<()>, EngineError> {
        self.optimise_with(module, |_| ())
    }

    /// As [`Self::optimise`], and also calls `take` on each function's world when the pipeline is done.
    pub fn optimise_with<T: Send>(
        &self,
        module: &Module,
        take: impl Fn(&mut World) -> T + Sync,
    ) -> Result<Optimised<T>, EngineError> {
        let optimised = self.optimise_despite_losses(module, take)?;
        match optimised.losses.first() {
            Some((_, loss)) => Err(loss.refusal(module).into()),
            None => Ok(optimised),
        }
    }

    /// As [`Self::optimise_with`], for a caller that sees to the losses.
    pub(crate) fn optimise_despite_losses<T: Send>(
        &self,
        module: &Module,
        take: impl Fn(&mut World) -> T + Sync,
    ) -> Result<Optimised<T>, EngineError> {
        let write = |world: &World| {
            (!world.resource::<Diagnostics>().has_failed()).then(|| Rewrite::of(world)).flatten()
        };
        let results = self.inspect(module, |world| (write(world), Loss::all(world), take(world)))?;
        let mut optimised = Optimised { functions: Vec::new(), rewrites: Vec::new(), losses: Vec::new() };
        for (index, FunctionResult { name, diagnostics, value }) in results.into_iter().enumerate() {
            let (mut rewrite, losses, value) = value;
            // A rejected function goes out as it came, but needs its repairs all the same.
            if rewrite.is_none() {
                let mut world = World::new();
                module.load(index, &self.options, &mut world)?;
                rewrite = Rewrite::of(&world);
            }
            optimised.rewrites.extend(rewrite);
            optimised.losses.extend(losses.into_iter().map(|loss| (name.clone(), loss)));
            optimised.functions.push(FunctionResult { name, diagnostics, value });
        }
        Ok(optimised)
    }

    /// Runs the pipeline, and calls `take` on each function's world when it is done.
    ///
    /// Of several errors, that of the first function is returned.
    pub fn inspect<T: Send>(
        &self,
        module: &Module,
        take: impl Fn(&mut World) -> T + Sync,
    ) -> Result<Vec<FunctionResult<T>>, EngineError> {
        let mut order: Vec<usize> = (0..module.function_count()).collect();
        order.sort_by_key(|&index| Reverse(module.function_text(index).len()));
        // The bridge hands items out in order, where a parallel slice would be split in halves.
        let jobs = order.into_iter().par_bridge();
        let mut results: Vec<_> =
            jobs.map(|index| (index, self.run_function(module, index, &take))).collect();
        results.sort_by_key(|&(index, _)| index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    fn run_function<T>(
        &self,
        module: &Module,
        index: usize,
        take: impl FnOnce(&mut World) -> T,
    ) -> Result<FunctionResult<T>, EngineError> {
        let idle = self.idle_workers().pop();
        let run = AssertUnwindSafe(|| {
            let mut worker = idle.unwrap_or_else(|| Worker::new(self.pipeline.clone()));
            let world = worker.run(|world| module.load(index, &self.options, world));
            let result = world.and_then(|world| conclude(module, world, take));
            self.idle_workers().push(worker);
            result
        });
        let result = catch_unwind(run).map_err(|panic| EngineError::from_panic(&*panic))?;
        Ok(result?)
    }

    fn idle_workers(&self) -> MutexGuard<'_, Vec<Worker>> {
        self.idle_workers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn conclude<T>(
    module: &Module,
    world: &mut World,
    take: impl FnOnce(&mut World) -> T,
) -> Result<FunctionResult<T>, ReadError> {
    let Function { name, position, .. } = world.resource::<Function>().clone();
    let mut diagnostics = world.resource::<Diagnostics>().0.clone();
    for diagnostic in diagnostics.iter_mut().filter(|diagnostic| diagnostic.position.is_empty()) {
        diagnostic.position = position;
    }
    match diagnostics.iter().find(|diagnostic| diagnostic.severity == Severity::Error) {
        Some(error) => Err(ReadError {
            message: error.message.clone(),
            location: Location::of(module.source(), error.position),
        }),
        None => Ok(FunctionResult { name, diagnostics, value: take(world) }),
    }
}
