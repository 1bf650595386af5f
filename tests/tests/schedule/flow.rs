//! Dominators, loops and frequencies.

use wavelift::components::BlockId;
use wavelift::systems::flow::{Dominators, Frequencies, Loops};
use wavelift_tests::mir::kernel;

use crate::analysed;

const NEST: &str = "bb.0:
    bb.1:
    bb.2:
    successors: %bb.2(0x60000000), %bb.3(0x20000000)
    S_CBRANCH_SCC1 %bb.2, implicit undef $scc
    bb.3:
    successors: %bb.4(0x20000000), %bb.5(0x60000000)
    S_CBRANCH_SCC1 %bb.5, implicit undef $scc
    bb.4:
    bb.5:
    successors: %bb.1(0x40000000), %bb.6(0x40000000)
    S_CBRANCH_SCC1 %bb.1, implicit undef $scc
    bb.6:
    S_ENDPGM 0
    bb.7:
    S_BRANCH %bb.2";

#[test]
fn a_nest_of_loops_with_a_branch_and_an_unreachable_block() {
    let world = analysed("gfx908", &kernel("", NEST));
    let blocks = || (0..8).map(BlockId);
    let parents: Vec<_> =
        blocks().map(|block| Some(world.resource::<Dominators>().parent(block)?.0)).collect();
    assert_eq!(parents, [None, Some(0), Some(1), Some(2), Some(3), Some(3), Some(5), None]);
    let loops = world.resource::<Loops>();
    assert_eq!(blocks().map(|block| loops.depth(block)).collect::<Vec<_>>(), [0, 1, 2, 1, 1, 1, 0, 0]);
    assert!(loops.is_reducible());
    let frequencies: Vec<_> = blocks().map(|block| world.resource::<Frequencies>()[block]).collect();
    assert_eq!(frequencies, [1.0, 2.0, 8.0, 2.0, 0.5, 2.0, 1.0, 0.0]);
}

#[test]
fn a_cycle_with_two_entries_is_irreducible() {
    let body = "bb.0:\nS_CBRANCH_SCC1 %bb.2, implicit undef $scc\nbb.1:\nbb.2:\nS_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.3:\nS_ENDPGM 0";
    assert!(!analysed("gfx908", &kernel("", body)).resource::<Loops>().is_reducible());
}
