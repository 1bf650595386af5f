//! What the tests share.

pub mod corpus;
pub mod llvm;
pub mod mir;
