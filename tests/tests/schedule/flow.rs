//! Dominators, loops and frequencies.

use proptest::collection::vec;
use proptest::prelude::*;
use wavelift::components::BlockId;
use wavelift::systems::analysis::refresh;
use wavelift::systems::cost::Tuning;
use wavelift::systems::flow::{Dominators, Frequencies, Loops};
use wavelift_tests::mir::kernel;

use crate::{analysed, seeded};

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

/// Blocks with these edges and no code. Each ends in a return, so that no edge is inferred.
fn graph(edges: &[Vec<usize>]) -> String {
    let block = |(number, targets): (usize, &Vec<usize>)| {
        let targets: Vec<_> = targets.iter().map(|target| format!("%bb.{target}")).collect();
        format!("bb.{number}:\nsuccessors: {}\nS_ENDPGM 0\n", targets.join(", "))
    };
    kernel("", &edges.iter().enumerate().map(block).collect::<String>())
}

/// Whether some path from `from` to `to` avoids a block, also at its ends.
fn has_path(edges: &[Vec<usize>], from: usize, to: usize, avoided: Option<usize>) -> bool {
    let (mut open, mut is_seen) = (vec![from], vec![false; edges.len()]);
    while let Some(block) = open.pop() {
        if Some(block) != avoided && !std::mem::replace(&mut is_seen[block], true) {
            open.extend(&edges[block]);
        }
    }
    is_seen[to]
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn dominators_and_loops_meet_their_definitions(mut edges in (2..14usize).prop_flat_map(|count| vec(vec(1..count, 1..3), count))) {
        edges.iter_mut().for_each(Vec::dedup);
        let world = analysed("gfx908", &graph(&edges));
        let (dominators, loops) = (world.resource::<Dominators>(), world.resource::<Loops>());
        let (blocks, id) = (0..edges.len(), |block: usize| BlockId(block as u32));
        let is_reached = |block| has_path(&edges, 0, block, None);
        let dominates = |first, block| is_reached(block) && !has_path(&edges, 0, block, Some(first));
        for first in blocks.clone() {
            let latches: Vec<_> = blocks.clone().filter(|&from| edges[from].contains(&first) && dominates(first, from)).collect();
            let own = loops.innermost(id(first)).filter(|&own| loops[own].header == id(first));
            prop_assert_eq!(own.is_some(), !latches.is_empty());
            for block in blocks.clone() {
                prop_assert_eq!(dominators.dominates(id(first), id(block)), dominates(first, block));
                let Some(own) = own else { continue };
                let leads_back = latches.iter().any(|&latch| has_path(&edges, block, latch, Some(first)));
                let is_inside = block == first || is_reached(block) && leads_back;
                prop_assert_eq!(loops.contains(own, id(block)), is_inside);
                prop_assert_eq!(loops.around(id(block)).any(|around| around == own), is_inside);
            }
        }
    }
}

#[test]
fn only_the_inner_levels_of_too_deep_a_nest_get_trip_counts() {
    const DEPTH: usize = 4;
    let headers = (0..=DEPTH).map(|block| vec![block + 1]);
    let latches = (1..=DEPTH).map(|level| vec![DEPTH + 1 - level, DEPTH + 1 + level]);
    let mut world = analysed("gfx908", &graph(&headers.chain(latches).chain([vec![]]).collect::<Vec<_>>()));
    for (max_nest, expected) in [(4, [32.0, 1024.0, 32768.0, 1048576.0]), (2, [1.0, 1.0, 32.0, 1024.0])] {
        world.resource_mut::<Tuning>().frequencies.max_nest = max_nest;
        refresh(&mut world);
        assert_eq!([1, 2, 3, 4].map(|header| world.resource::<Frequencies>()[BlockId(header)]), expected);
    }
}
