//! What the tests share.

pub mod command;
pub mod corpus;
pub mod final_code;
pub mod generate;
pub mod interpreter;
pub mod llvm;
pub mod mir;
pub mod opencl;
