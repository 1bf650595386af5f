//! What the tests share.

pub mod corpus;
pub mod generate;
pub mod interpreter;
pub mod llvm;
pub mod mir;
