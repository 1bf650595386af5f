//! Which lanes of one register are live at the ends of each block.
//!
//! Lanes are first spread backwards from their reads to their writes. If any reach a point where they
//! hold no value, a second, forward pass keeps only those that a write can reach.

use wavelift_components::BlockId;
use wavelift_components::target::LaneMask;

use crate::flow::FlowGraph;
use crate::points::BlockOrder;

/// The lanes that are live at the ends of a block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct BlockLanes {
    pub entry: LaneMask,
    pub exit: LaneMask,
}

/// What one block does with the register.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockEffect {
    /// Lanes read before the block writes them.
    pub exposed: LaneMask,
    /// Lanes that lose the value they came in with.
    pub killed: LaneMask,
    /// Lanes that leave with a value written here.
    pub written: LaneMask,
}

#[derive(Clone, Copy, Default)]
struct State {
    live: BlockLanes,
    killed: LaneMask,
    written: LaneMask,
    is_touched: bool,
}

pub(super) struct Solver<'a> {
    graph: &'a FlowGraph,
    order: &'a BlockOrder,
    /// By block.
    states: Vec<State>,
    /// The blocks that name the register, or in which it is live.
    touched: Vec<BlockId>,
    pending: Vec<BlockId>,
}

impl<'a> Solver<'a> {
    pub fn new(graph: &'a FlowGraph, order: &'a BlockOrder) -> Self {
        let states = vec![State::default(); graph.block_count()];
        Self { graph, order, states, touched: Vec::new(), pending: Vec::new() }
    }

    /// Enters what a block does. All effects must be entered before any read at an exit.
    #[inline]
    pub fn add_effect(&mut self, block: BlockId, effect: BlockEffect) {
        let state = &mut self.states[block.index()];
        (state.killed, state.written) = (effect.killed, effect.written);
        self.need(block, BlockLanes { entry: effect.exposed, exit: LaneMask::NONE });
    }

    #[inline]
    pub fn add_read_at_exit(&mut self, block: BlockId, lanes: LaneMask) {
        self.need(block, BlockLanes { entry: LaneMask::NONE, exit: lanes });
    }

    /// Calls `visit` in order with each block that names the register or has it live, and starts afresh.
    /// With `needs_write`, lanes that no write reaches are not live.
    #[inline]
    pub fn solve(&mut self, needs_write: bool, mut visit: impl FnMut(BlockId, BlockLanes)) {
        let (graph, mut reaches_no_value) = (self.graph, false);
        while let Some(block) = self.pending.pop() {
            let (predecessors, lanes) = (graph.predecessors(block), self.states[block.index()].live.entry);
            reaches_no_value |= predecessors.is_empty() || self.order.rank(block) == 0;
            for &predecessor in predecessors {
                self.add_read_at_exit(predecessor, lanes);
            }
        }
        self.sort_touched();
        let leaves_no_value = |block: &BlockId| {
            let state = &self.states[block.index()];
            (state.live.exit & state.killed & !state.written).any()
        };
        if needs_write && (reaches_no_value || self.touched.iter().any(leaves_no_value)) {
            self.keep_written_lanes();
        }
        for block in self.touched.drain(..) {
            visit(block, std::mem::take(&mut self.states[block.index()]).live);
        }
    }

    #[inline]
    fn need(&mut self, block: BlockId, lanes: BlockLanes) {
        let state = &mut self.states[block.index()];
        let before = state.live.entry;
        state.live.exit |= lanes.exit;
        state.live.entry |= lanes.entry | lanes.exit & !state.killed;
        if !std::mem::replace(&mut state.is_touched, true) {
            self.touched.push(block);
        }
        if state.live.entry != before {
            self.pending.push(block);
        }
    }

    /// Ranges are mostly dense, and then a scan is faster than a sort.
    fn sort_touched(&mut self) {
        let ranks = self.touched.iter().map(|&block| self.order.rank(block) as usize);
        let (first, last) =
            ranks.fold((usize::MAX, 0), |(first, last), rank| (first.min(rank), last.max(rank)));
        if self.touched.len() < 2 || last - first > 4 * self.touched.len() {
            return self.touched.sort_unstable_by_key(|&block| self.order.rank(block));
        }
        self.touched.clear();
        let spanned = self.order.blocks()[first..=last].iter();
        self.touched.extend(spanned.filter(|block| self.states[block.index()].is_touched));
    }

    fn keep_written_lanes(&mut self) {
        let needed: Vec<_> =
            self.touched.iter().map(|block| std::mem::take(&mut self.states[block.index()].live)).collect();
        let mut is_changing = true;
        while std::mem::take(&mut is_changing) {
            for (&block, needed) in self.touched.iter().zip(&needed) {
                let arriving =
                    self.graph.predecessors(block).iter().map(|from| self.states[from.index()].live.exit);
                let entry = arriving.fold(LaneMask::NONE, |all, lanes| all | lanes) & needed.entry;
                let state = &mut self.states[block.index()];
                let live = BlockLanes { entry, exit: (entry & !state.killed | state.written) & needed.exit };
                is_changing |= std::mem::replace(&mut state.live, live) != live;
            }
        }
    }
}
