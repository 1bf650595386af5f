//! A module after one of the engine's pipelines.

use super::build::{Candidate, NO_POST_SCHEDULER, NO_SCHEDULER, RESUME};
use crate::mir::{Loss, Module, ReadOptions, without_unnamed_registers};
use crate::stats::{Allocator, Measurement};
use crate::{Engine, EngineError, FunctionResult, Message, Pipeline};

pub(super) type Measured = FunctionResult<Measurement>;

#[derive(Clone)]
pub(super) struct Scheduled {
    /// The pipeline's.
    pub name: String,
    pub mir: String,
    pub functions: Vec<Measured>,
    pub losses: Vec<(String, Loss)>,
    /// The functions that have LLVM's schedule in the place of the pipeline's.
    pub handed_back: Vec<String>,
    /// Why functions have lost the pipeline's allocation.
    pub messages: Vec<Message>,
}

impl Scheduled {
    pub fn new(
        name: &str,
        pipeline: &Pipeline,
        module: &Module,
        read: &ReadOptions,
    ) -> Result<Self, EngineError> {
        let engine = Engine::new(pipeline.clone(), read.clone());
        let optimised = engine.optimise_despite_losses(module, Measurement::take)?;
        Ok(Self {
            name: name.to_owned(),
            mir: without_unnamed_registers(&optimised.text(module)),
            functions: optimised.functions,
            losses: optimised.losses,
            handed_back: Vec::new(),
            messages: Vec::new(),
        })
    }

    pub fn candidate<'a>(&'a self, user_sgpr_counts: &'a [(String, u32)]) -> Candidate<'a> {
        let mut arguments = [&RESUME[..], &[NO_SCHEDULER]].concat();
        // The switch is for the whole module.
        if self.handed_back.is_empty() && self.functions.iter().all(|function| function.value.is_order_final)
        {
            arguments.push(NO_POST_SCHEDULER);
        }
        Candidate { name: &self.name, arguments, input: self.mir.as_bytes(), user_sgpr_counts, alone: None }
    }

    pub fn is_rejected(&self) -> bool {
        self.functions.iter().any(FunctionResult::is_rejected)
    }
}

/// Whether the engine has allocated a function's vector registers.
pub(super) fn is_allocated(function: &Measured) -> bool {
    matches!(function.value.allocator, Some(Allocator::Engine(_)))
}

/// The first of some functions, and how many others there are.
pub(super) fn first_and_more(first: &str, count: usize) -> String {
    if count > 1 { format!("`{first}` and {} more", count - 1) } else { format!("`{first}`") }
}
