//! Lowers the register pressure of AMD GPU kernels, on the machine IR (MIR) of LLVM 19 to 24.
//!
//! A [`mir::Module`] is a file of functions. An [`Engine`] loads each function into a bevy world and runs a
//! [`Pipeline`] of systems on it.
//!
//! ```
//! use wavelift::mir::{Module, ReadOptions};
//! use wavelift::{Engine, Pipeline};
//!
//! let module = Module::parse("name: empty\nbody: |\n  bb.0:\n    S_ENDPGM 0\n".to_owned())?;
//! let options = ReadOptions { gpu: Some("gfx942".to_owned()), ..ReadOptions::default() };
//! let engine = Engine::new(Pipeline::schedule(Default::default()), options);
//! assert!(engine.optimise(&module)?.text(&module).contains("occupancy: 8"));
//! # Ok::<(), wavelift::EngineError>(())
//! ```
//!
//! [`batch`] runs many files side by side, [`llc`] goes from IR to code, [`cc`] launches clang, and [`stats`],
//! [`explain`] and [`report`] explain the results. The data model is in [`components`], and the passes are in
//! [`systems`].

pub mod batch;
pub mod cc;
mod compare;
mod engine;
pub mod explain;
pub mod llc;
mod message;
pub mod mir;
mod pipeline;
mod pipelines;
pub mod report;
pub mod stats;
mod trace;
mod worker;

pub use bevy_ecs;
pub use compare::{compare_modules, compare_modules_scheduled_with};
pub use engine::{Engine, EngineError, FunctionResult, Optimised};
pub use message::{Message, counted};
pub use pipeline::{Pipeline, StepSystem, UnknownStep};
pub use trace::trace_from_environment;
pub use wavelift_components as components;
pub use wavelift_systems as systems;
pub use worker::Worker;
