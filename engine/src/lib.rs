//! The wavelift engine.
