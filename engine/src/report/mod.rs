//! Pictures of functions: one self-contained HTML page, and Graphviz.
//!
//! The page has a table of all functions, and beside it each one's details as a block of JSON. Its script
//! parses a block only when that function is opened, so thousands of functions load quickly. The template
//! escapes all that it is given, and the script builds nodes and never markup.

mod graphviz;
mod lines;
mod motion;
mod profile;
mod remat;

use askama::Template;
use bevy_ecs::prelude::*;
use serde::Serialize;
use wavelift_components::{Diagnostics, ReadFunction};

pub use graphviz::graphviz;
use lines::Lines;
use profile::{Profile, Steps};

use crate::mir::{Module, ReadOptions};
use crate::stats::FunctionPressure;
use crate::{Engine, EngineError, FunctionResult, Message, Pipeline};

/// How much of an instruction a table shows.
const MAX_INSTRUCTION_BYTES: usize = 90;

/// One function of the page, before and after.
#[derive(Serialize)]
pub struct Kernel {
    before: Side,
    after: Side,
    instructions: usize,
    steps: Steps,
    messages: Vec<String>,
    moves: Vec<motion::Group>,
    remat: Vec<remat::Attempt>,
}

#[derive(Clone, Serialize)]
struct Side {
    summary: FunctionPressure,
    explanation: String,
    profile: Profile,
}

/// Measures modules before and after a pipeline. It may be shared between threads.
pub struct Reporter {
    before: Engine,
    after: Engine,
}

impl Reporter {
    /// A reporter on the effect of `pipeline`, which must keep the blocks as they are.
    pub fn new(pipeline: Pipeline, options: ReadOptions) -> Self {
        Self {
            before: Engine::new(Pipeline::pressure(), options.clone()),
            after: Engine::new(pipeline.followed_by(Pipeline::pressure()), options),
        }
    }

    /// The functions of `module`, which is from a file of this name, and what the passes said.
    pub fn kernels(&self, file: &str, module: &Module) -> Result<(Vec<Kernel>, Vec<Message>), EngineError> {
        let lines = Lines::new(module.source());
        let side = |world: &World| {
            let summary = FunctionPressure::of(file, world);
            Side { explanation: summary.explain(), summary, profile: Profile::of(world, &lines) }
        };
        let after = self.after.inspect(module, |world| {
            let is_kept = !world.resource::<Diagnostics>().has_failed();
            is_kept.then(|| (side(world), motion::groups(world, &lines), remat::attempts(world, &lines)))
        })?;
        let before = self.before.inspect(module, |world| {
            (side(world), world.instructions().count(), Steps::of(world.resource()))
        })?;
        let messages = Message::of_functions(&after, Some(module));
        let kernel = |(before, after): (FunctionResult<(Side, _, _)>, FunctionResult<Option<_>>)| {
            let (before, instructions, steps) = before.value;
            let messages = Message::of_functions(std::slice::from_ref(&after), None);
            // A rejected function stays as it was.
            let (after, moves, remat) =
                after.value.unwrap_or_else(|| (before.clone(), Vec::new(), Vec::new()));
            let messages = messages.into_iter().map(|message| message.text).collect();
            Kernel { before, after, instructions, steps, messages, moves, remat }
        };
        Ok((before.into_iter().zip(after).map(kernel).collect(), messages))
    }
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    kernels: &'a [Kernel],
    failures: &'a [String],
}

/// The page for `kernels`. It also lists `failures`, the errors of the inputs that are left out.
pub fn page(kernels: &[Kernel], failures: &[String]) -> String {
    Page { kernels, failures }.render().expect("the page has only strings and integers")
}

/// An instruction without its implicit operands and what follows them, and cut to a length.
fn abridge(instruction: &str, max_bytes: usize) -> String {
    let ends = [", implicit", " implicit", ", debug-location", " debug-location", " :: "];
    let end = ends.iter().filter_map(|tail| instruction.find(tail)).min().unwrap_or(instruction.len());
    if end <= max_bytes {
        instruction[..end].to_owned()
    } else {
        format!("{}…", &instruction[..instruction.floor_char_boundary(max_bytes)])
    }
}
