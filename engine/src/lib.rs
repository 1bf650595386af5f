//! The wavelift engine.

pub mod batch;
mod engine;
pub mod mir;
mod pipeline;
mod pipelines;
mod worker;

pub use bevy_ecs;
pub use engine::{Engine, EngineError, FunctionResult, Optimised};
pub use pipeline::{Pipeline, StepSystem, UnknownStep};
pub use wavelift_components as components;
pub use wavelift_systems as systems;
pub use worker::Worker;
