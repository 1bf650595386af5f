//! The body of each shape.

use super::kernel::{Buffer, Kernel, Reg};

/// More values than the limit of a kernel that must spill has room for.
const LASTING: usize = 24;

/// Has `body` write one long block that reads the registers it is given.
///
/// In SSA form the block is the second arm of an if/else and the registers are many, since each one that
/// dies there is work for the live-range pass.
fn long_block(kernel: &mut Kernel, body: impl FnOnce(&mut Kernel, &[Reg])) {
    let few = if kernel.is_crowded { LASTING } else { 8 };
    let count = if kernel.is_ssa() { kernel.size / 10 } else { few };
    let inputs: Vec<Reg> = (0..count.max(1)).map(|slot| kernel.load(Buffer::In, slot)).collect();
    if kernel.is_ssa() {
        kernel.if_else(kernel.lane, |kernel| body(kernel, &inputs));
    } else {
        body(kernel, &inputs);
    }
}

/// Calls `step` with 0, 1, 2 and so on, until the kernel has its size.
fn fill(kernel: &mut Kernel, mut step: impl FnMut(&mut Kernel, usize)) {
    let mut index = 0;
    while !kernel.is_full() {
        step(kernel, index);
        index += 1;
    }
}

/// Loads and stores, of which some may alias and some cannot.
pub fn memory(kernel: &mut Kernel) {
    long_block(kernel, |kernel, inputs| {
        fill(kernel, |kernel, index| {
            let first = kernel.load(Buffer::In, index);
            let second =
                kernel.load([Buffer::In, Buffer::Out, Buffer::In, Buffer::Other][index % 4], 7 * index);
            let operand = kernel.operand(first);
            let mixed = kernel.xor(index, operand);
            let sum = kernel.add(mixed, second);
            kernel.store(sum, 2 * index);
            kernel.store(inputs[index % inputs.len()], 2 * index + 1);
        });
    });
}

/// One if/else after another, and loops between them, with values that live through all of them.
pub fn blocks(kernel: &mut Kernel) {
    let lasting: Vec<Reg> = (0..LASTING).map(|slot| kernel.load(Buffer::In, slot)).collect();
    fill(kernel, |kernel, index| {
        let (condition, value) = (kernel.load(Buffer::In, index), kernel.load(Buffer::Other, index));
        let update = |kernel: &mut Kernel| {
            let operand = kernel.operand(value);
            let mixed = kernel.xor(index, operand);
            let sum = kernel.add(mixed, lasting[index % lasting.len()]);
            kernel.store(sum, index);
        };
        if index % 4 == 3 {
            kernel.repeat(update);
        } else {
            kernel.if_else(condition, update);
        }
    });
}

/// One register that every other instruction reads.
pub fn uses(kernel: &mut Kernel) {
    let popular = kernel.load(Buffer::Other, 0);
    long_block(kernel, |kernel, inputs| {
        let operand = kernel.operand(popular);
        fill(kernel, |kernel, index| {
            let sum = (0..4).fold(inputs[index % inputs.len()], |sum, term| {
                let mixed = kernel.xor(4 * index + term, operand);
                kernel.add(mixed, sum)
            });
            kernel.store(sum, index);
        });
    });
}

/// Rounds of chains, a loop that needs many registers, and the chains' uses. One chain runs through all
/// rounds, so it is as long as the kernel allows.
pub fn chains(kernel: &mut Kernel) {
    let root = kernel.operand(kernel.lane);
    let mut longest = root;
    fill(kernel, |kernel, round| {
        let mut chain = |start, length: usize, salt: usize| {
            (0..length).fold(start, |value, link| kernel.xor(1000 * round + 32 * salt + link, value))
        };
        longest = chain(longest, 64, 0);
        let mut ends: Vec<Reg> = (1..32).map(|salt| chain(root, 1 << (salt % 5), salt)).collect();
        ends.push(longest);
        let held: Vec<Reg> = (0..HELD_IN_LOOP).map(|slot| kernel.load(Buffer::Other, slot)).collect();
        kernel.repeat(|kernel| {
            let start = kernel.load(Buffer::Out, round);
            let sum = held.iter().fold(start, |sum, &value| kernel.add(value, sum));
            kernel.store(sum, round);
        });
        let use_ends = |kernel: &mut Kernel| {
            let sum = ends.iter().fold(kernel.lane, |sum, &end| kernel.add(end, sum));
            kernel.store(sum, round + 1);
        };
        if kernel.is_ssa() {
            kernel.if_else(kernel.lane, use_ends);
        } else {
            use_ends(kernel);
        }
    });
}

/// With the chains' results this is too many for five waves; without them it is not.
const HELD_IN_LOOP: usize = 76;

/// Adds up values that each pass through one more operation, and stores the sum.
fn store_sum(kernel: &mut Kernel, terms: &[Reg]) {
    let sum = terms.iter().enumerate().fold(kernel.lane, |sum, (index, &term)| {
        let operand = kernel.operand(term);
        let mixed = kernel.xor(index, operand);
        kernel.add(mixed, sum)
    });
    kernel.store(sum, 0);
}

/// Values that stay live to the end, if the kernel must spill.
fn with_ballast(kernel: &mut Kernel, body: impl FnOnce(&mut Kernel, &[Reg])) {
    let count = if kernel.is_crowded { LASTING } else { 0 };
    let ballast: Vec<Reg> = (0..count).map(|slot| kernel.load(Buffer::Other, slot)).collect();
    body(kernel, &ballast);
    ballast.iter().enumerate().for_each(|(slot, &value)| kernel.store(value, slot));
}

/// One block of loads, and their sum in the second arm of an if/else. All of that is one cut for motion.
pub fn sunk(kernel: &mut Kernel) {
    with_ballast(kernel, |kernel, ballast| {
        let terms: Vec<Reg> = (0..kernel.size / 3).map(|slot| kernel.load(Buffer::Other, slot)).collect();
        let terms = terms
            .iter()
            .enumerate()
            .flat_map(|(index, term)| [Some(term), ballast.get(index % LASTING).filter(|_| index % 5 == 0)]);
        let terms: Vec<Reg> = terms.flatten().copied().collect();
        kernel.if_else(kernel.lane, |kernel| store_sum(kernel, &terms));
    });
}

/// Rounds of a load before each of many if/elses, and the loads' sum after the last.
pub fn scattered(kernel: &mut Kernel) {
    with_ballast(kernel, |kernel, ballast| {
        fill(kernel, |kernel, _| {
            let mut terms = ballast.to_vec();
            while terms.len() < SCATTERED_LOADS && !kernel.is_full() {
                let [term, other] = [0, 1].map(|slot| kernel.load(Buffer::Other, 2 * terms.len() + slot));
                let stored = [other].into_iter().chain(ballast.get(terms.len() % LASTING).copied());
                kernel.if_else(term, |kernel| stored.for_each(|value| kernel.store(value, 1)));
                terms.push(term);
            }
            store_sum(kernel, &terms);
        });
    });
}

/// They would leave room for three waves.
const SCATTERED_LOADS: usize = 150;
