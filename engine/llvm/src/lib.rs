//! wavelift's passes as a plugin for llc and clang.
//!
//! The C++ in `bridge/` stands in for three of LLVM's passes, and allocates in the scheduler's place.
//! It hands each function over as flat
//! arrays, and makes the edits that come back. Here `load` builds a world from the arrays, `run` has
//! the standard pipeline work on it, and `edits` reads from the world's change ticks what LLVM must do.
//! Ids cross through the `dictionary`, by name.
//! The machine function is not touched before the whole result is known, so after any failure LLVM's
//! own pass can still take it.
//!
//! All `unsafe` code is in `interface`.

mod dictionary;
mod edits;
mod failure;
#[cfg(test)]
mod fork;
#[expect(unsafe_code, reason = "this is the boundary to C++")]
mod interface;
mod load;
mod operand;
mod run;
mod spill;
mod token;

/// It takes huge pages, and keeps what one pass gives back for the next. With the C library's allocator, page faults
/// would add 2% to the compiler's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
