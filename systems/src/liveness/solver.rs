//! Solving one register's live range.
//!
//! Lanes are first spread backwards from their reads to their writes. If any reach a point where they
//! hold no value, a second, forward pass keeps only those that a write can reach.

use smallvec::SmallVec;
use wavelift_components::target::LaneMask;
use wavelift_components::{LaneUse, LiveLanes, RegionId, Segment};

use crate::region::RegionMap;

/// The state of one region for the register in hand.
#[derive(Clone, Copy, Default)]
struct Cell {
    live: LiveLanes,
    cleared: LaneMask,
    written: LaneMask,
}

pub(super) struct Solver<'a> {
    map: &'a RegionMap,
    cells: Vec<Cell>,
    /// The regions in which anything is live.
    touched: Vec<RegionId>,
    pending: Vec<RegionId>,
}

impl<'a> Solver<'a> {
    pub fn new(map: &'a RegionMap) -> Self {
        Self { map, cells: vec![Cell::default(); map.count()], touched: Vec::new(), pending: Vec::new() }
    }

    pub fn solve(&mut self, uses: &[(RegionId, LaneUse)]) -> SmallVec<[Segment; 3]> {
        for (region, usage) in uses {
            let cell = &mut self.cells[region.index()];
            cell.cleared |= usage.cleared;
            cell.written |= usage.written;
        }
        for &(region, usage) in uses {
            self.need(region, LiveLanes { entry: usage.exposed, exit: usage.read_at_exit });
        }
        let map = self.map;
        let mut reaches_no_value = false;
        while let Some(region) = self.pending.pop() {
            let (predecessors, exit) = (map.predecessors(region), self.cells[region.index()].live.entry);
            reaches_no_value |= predecessors.is_empty() || region == RegionId(0);
            for &predecessor in predecessors {
                self.need(predecessor, LiveLanes { entry: LaneMask::NONE, exit });
            }
        }
        let cell = |region: &RegionId| self.cells[region.index()];
        reaches_no_value |= uses
            .iter()
            .map(|(region, _)| cell(region))
            .any(|cell| (cell.live.exit & cell.cleared & !cell.written).any());
        self.sort_touched();
        if reaches_no_value {
            self.keep_written_lanes();
        }
        let segments = self.segments();
        for region in self.touched.drain(..).chain(uses.iter().map(|&(region, _)| region)) {
            self.cells[region.index()] = Cell::default();
        }
        segments
    }

    #[inline]
    fn need(&mut self, region: RegionId, lanes: LiveLanes) {
        let cell = &mut self.cells[region.index()];
        let before = cell.live;
        cell.live.exit |= lanes.exit;
        cell.live.entry |= lanes.entry | lanes.exit & !cell.cleared;
        if before == LiveLanes::default() && cell.live != before {
            self.touched.push(region);
        }
        if cell.live.entry != before.entry {
            self.pending.push(region);
        }
    }

    /// Ranges are mostly dense, and then a scan is faster than a sort.
    fn sort_touched(&mut self) {
        let (Some(&first), Some(&last)) = (self.touched.iter().min(), self.touched.iter().max()) else {
            return;
        };
        if last.index() - first.index() > 4 * self.touched.len() {
            return self.touched.sort_unstable();
        }
        self.touched.clear();
        let is_live = |region: &RegionId| self.cells[region.index()].live != LiveLanes::default();
        self.touched.extend((first.0..=last.0).map(RegionId).filter(is_live));
    }

    fn keep_written_lanes(&mut self) {
        let needed: Vec<_> =
            self.touched.iter().map(|region| std::mem::take(&mut self.cells[region.index()].live)).collect();
        let mut is_changing = true;
        while std::mem::take(&mut is_changing) {
            for (&region, needed) in self.touched.iter().zip(&needed) {
                let arriving =
                    self.map.predecessors(region).iter().map(|from| self.cells[from.index()].live.exit);
                let entry = arriving.fold(LaneMask::NONE, |all, lanes| all | lanes) & needed.entry;
                let cell = &mut self.cells[region.index()];
                let live = LiveLanes { entry, exit: (entry & !cell.cleared | cell.written) & needed.exit };
                is_changing |= std::mem::replace(&mut cell.live, live) != live;
            }
        }
    }

    fn segments(&self) -> SmallVec<[Segment; 3]> {
        let mut segments: SmallVec<[Segment; 3]> = SmallVec::new();
        for &region in &self.touched {
            let lanes = self.cells[region.index()].live;
            match segments.last_mut() {
                Some(last) if last.lanes == lanes && last.last.0 + 1 == region.0 => last.last = region,
                _ if lanes == LiveLanes::default() => {}
                _ => segments.push(Segment { first: region, last: region, lanes }),
            }
        }
        segments
    }
}
