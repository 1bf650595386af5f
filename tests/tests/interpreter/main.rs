//! The wave interpreter computes what the GPU would, and tells wrong code from right.

mod arithmetic;
mod flow;
mod memory;
mod scheduling;

use bevy_ecs::world::World;
use wavelift_tests::interpreter::{End, Inputs, agree, run};
use wavelift_tests::mir::{kernel, load};

fn function(body: &str) -> World {
    load("gfx90a", &kernel("", body))
}

/// What each of the first lanes hands to `S_ENDPGM`.
#[track_caller]
fn results(body: &str, inputs: &Inputs, lanes: usize) -> Vec<Vec<u32>> {
    let run = run(&function(body), inputs);
    assert_eq!(run.end, End::Returned);
    (0..lanes).map(|lane| run.trace.last_inputs(lane)).collect()
}

/// Compares a function with itself after one piece of text is replaced.
#[track_caller]
fn after_replacing(body: &str, old: &str, new: &str) -> Result<(), String> {
    assert!(body.contains(old), "nothing to replace");
    agree(&function(body), &function(&body.replace(old, new)), 1)
}
