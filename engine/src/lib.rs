//! The wavelift engine.

pub mod batch;
mod compare;
mod engine;
pub mod llc;
mod message;
pub mod mir;
mod pipeline;
mod pipelines;
pub mod report;
pub mod stats;
mod worker;

pub use bevy_ecs;
pub use compare::compare_modules;
pub use engine::{Engine, EngineError, FunctionResult, Optimised};
pub use message::Message;
pub use pipeline::{Pipeline, StepSystem, UnknownStep};
pub use wavelift_components as components;
pub use wavelift_systems as systems;
pub use worker::Worker;
