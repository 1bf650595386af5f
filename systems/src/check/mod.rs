//! The checker: is one function a valid rescheduling of another, recomputed values included?
//!
//! It shares no logic with the passes that it guards, not even dominators or loops (`graph`), and needs
//! no record of what they did. It sees two [`Snapshot`]s with the same blocks and edges, and proves that
//! they behave alike:
//!
//! 1. `values` puts each in SSA form, by lane and by physical register unit, so that every read names
//!    the write or the merge that it sees.
//! 2. `pairing` matches the *anchors* one to one: instructions that matter for more than their
//!    results, such as stores, terminators and loads of memory that can change. Partners lie between
//!    the same two boundaries, and so run under the same `$exec`.
//! 3. `proof` works back from the anchors. Partners must be the same operation, and each pair of
//!    reads must see equal values: results of the same anchors, merges at the same block whose inputs
//!    are equal edge by edge, or results of the same pure operation on equal values. A pair that is
//!    met again is assumed, which is an induction over the steps of an execution.
//! 4. Where a pure operation has left its place or has been duplicated, `recompute` asks whether it
//!    may, and `masks` proves that it ran in all the lanes that its reader needs.
//! 5. `order` checks that barriers, and accesses that `alias` cannot tell apart, keep their order.
//! 6. `waterfall` checks that no write endangers a value which llc takes for dead while lanes wait for it.
//!
//! Iterations of a loop cannot be confused. A value stands for its *latest* execution, and in SSA
//! form an operand's definition dominates its user's, so no operand can run again between a result
//! and a place where that result is read. A register that is rewritten in between is read as
//! another value. That holds for a wave as a whole; lanes that leave a loop early get a rule in
//! `recompute`.
//!
//! Hashes only propose partners (`keys`). Nothing is accepted on a hash.
//!
//! `allocation` is a second checker, for what happens to the vector registers after that.

mod alias;
mod allocation;
mod cells;
mod flow;
mod graph;
mod keys;
mod loads;
mod masks;
mod order;
mod pairing;
mod proof;
mod recompute;
mod report;
mod snapshot;
mod traits;
mod values;
mod waterfall;

use ahash::AHashSet;
use bevy_ecs::prelude::*;
use wavelift_components::target::Opcode;
use wavelift_components::{Diagnostics, Severity};

pub use allocation::{AllocationSnapshot, check_allocation, compare_allocation, remember_schedule};
use flow::Flow;
use keys::Keys;
use proof::Proof;
pub use report::{Side, Violation};
pub use snapshot::Snapshot;
use traits::Traits;
use values::ReachingWrites;

/// Keeps a [`Snapshot`] of the function for [`check_function`]. It is a pipeline's first step.
pub fn remember_function(world: &mut World) {
    world.insert_resource(Snapshot::of(world));
}

/// Rejects the function unless it behaves as it did at [`remember_function`]. It is a pipeline's last step.
pub fn check_function(world: &mut World) {
    let (severity, position, message) = match world.get_resource::<Snapshot>() {
        None => (Severity::Error, Default::default(), "the checker needs `remember_function` first".into()),
        Some(before) => match compare(before, &Snapshot::of(world)) {
            Ok(()) => return,
            Err(violation) => (Severity::Rejected, violation.position, violation.message),
        },
    };
    world.resource_mut::<Diagnostics>().report(severity, position, message);
}

/// Proves that `after` behaves as `before` does. The two may come from different worlds.
pub fn compare(before: &Snapshot, after: &Snapshot) -> Result<(), Violation> {
    let flow = Flow::shared_by(before, after)?;
    let (old, new) = (ReachingWrites::of(before, &flow), ReachingWrites::of(after, &flow));
    let attempt = |keys: [Keys; 2]| {
        let anchors = pairing::pair_anchors(&keys, &flow)?;
        order::check_order(&old, after, &anchors)?;
        loads::check_moved_loads(&old, after, &flow, &anchors)?;
        Proof::new(&old, &new, &flow).prove(&anchors, &keys)
    };
    // A proof is valid however its partners were found.
    match attempt([before, after].map(Keys::by_name)) {
        Err(_) if keys::is_renumbered(before, after) => {
            attempt([&old, &new].map(|values| Keys::by_fingerprint(values, &flow)))?;
        }
        result => result?,
    }
    check_form(&old, &new)
}

/// Faults that change no value, but that llc would refuse or miscompile.
fn check_form(old: &ReachingWrites, new: &ReachingWrites) -> Result<(), Violation> {
    let (before, after) = (old.code, new.code);
    if let (None, Some(step)) = (before.first_misplaced, after.first_misplaced) {
        return Err(after.blame(Side::After, step, "stands after a terminator or inside a bundle"));
    }
    check_prologues(before, after)?;
    let excused: AHashSet<_> =
        old.lacking_undef.iter().map(|&slot| before.name_of(&before.slots[slot as usize])).collect();
    match new
        .lacking_undef
        .iter()
        .find(|&&slot| !excused.contains(&after.name_of(&after.slots[slot as usize])))
    {
        Some(&slot) => {
            let step = after.slots[slot as usize].step;
            Err(after.blame(Side::After, step, "is the first write of its register, but lacks `undef`"))
        }
        None => Ok(()),
    }
}

/// llc's allocator puts its spills and copies after a write of `$exec` only if that opens the block.
/// The `COPY` that saves `$exec` before a branch only claims to write it.
fn check_prologues(before: &Snapshot, after: &Snapshot) -> Result<(), Violation> {
    let first_step = |code: &Snapshot, block: usize| {
        code.blocks[block].steps.clone().find(|&step| code.steps[step].opcode() != Opcode::IMPLICIT_DEF)
    };
    for block in 0..before.blocks.len() {
        if let Some((old, new)) = first_step(before, block).zip(first_step(after, block))
            && before.steps[old].is(Traits::WRITES_EXEC)
            && !before.steps[old].is(Traits::TERMINATOR)
            && before.steps[old].opcode() != Opcode::COPY
            && !after.steps[new].is(Traits::WRITES_EXEC)
        {
            let fault = "stands before the write of `$exec` that must open its block";
            return Err(after.blame(Side::After, new as u32, fault));
        }
    }
    Ok(())
}
