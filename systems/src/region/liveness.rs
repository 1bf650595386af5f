//! What each region sees of the live ranges.

use bevy_ecs::change_detection::Tick;
use bevy_ecs::prelude::*;

use wavelift_components::target::LaneMask;
use wavelift_components::{
    BlockId, File, InstructionId, LiveRange, OfRegister, Pressure, ProgramPoint, Segment,
};

use super::{LocalRegister, Order, RegionCode, RegionMap};
use crate::derived::{Derived, Output, is_stale};
use crate::liveness::LiveRanges;
use crate::points::{BlockOrder, Numbering, Points};
use crate::uses::DefUse;

/// The lanes of a register that are live at the ends of a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LiveLanes {
    /// On entry.
    pub entry: LaneMask,
    /// On exit.
    pub exit: LaneMask,
}

/// What is live of the registers that a region names.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
#[require(PassingThrough)]
pub struct RegionLiveness {
    /// By [`LocalReg`](super::LocalReg).
    pub lanes: Vec<LiveLanes>,
    at_entry: Pressure,
    at_exit: Pressure,
}

impl RegionLiveness {
    fn new(code: &RegionCode, lanes: Vec<LiveLanes>) -> Self {
        let (mut at_entry, mut at_exit) = (Pressure::ZERO, Pressure::ZERO);
        for (register, live) in
            code.registers.iter().zip(&lanes).filter(|(_, live)| (live.entry | live.exit).any())
        {
            at_entry[register.file] += live.entry.dwords() as i32;
            at_exit[register.file] += live.exit.dwords() as i32;
        }
        Self { lanes, at_entry, at_exit }
    }
}

/// The pressure of the registers that are live across a region which does not name them.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PassingThrough(pub Pressure);

/// The pressure at the entry of each block.
#[derive(Resource, Clone, Debug, PartialEq, Eq)]
pub struct LiveInPressures(Vec<Pressure>);

impl LiveInPressures {
    /// That of one block.
    pub fn of(&self, blocks: &BlockOrder, block: BlockId) -> Pressure {
        self.0[blocks.rank(block) as usize]
    }
}

type Ranges<'w, 's> = Query<'w, 's, (Ref<'static, LiveRange>, &'static OfRegister)>;
type RegionParts<'a> =
    (Ref<'a, RegionCode>, &'a Order, Option<Ref<'a, RegionLiveness>>, Option<&'a PassingThrough>);

/// Brings each region's [`RegionLiveness`] and [`PassingThrough`] up to date. It rewrites only those that
/// differ, so that nothing else looks stale.
pub fn update_region_liveness(
    (uses, points, map): (Res<DefUse>, Points, Res<RegionMap>),
    (entities, ranges, regions): (Res<LiveRanges>, Ranges, Query<RegionParts>),
    mut live_ins: Derived<LiveInPressures>,
    (mut liveness, mut passing): (Output<RegionLiveness>, Output<PassingThrough>),
) {
    let is_new = |(code, _, old, _): &RegionParts| is_stale(old.as_ref(), &[code.last_changed()]);
    if !live_ins.is_stale(&[entities.last_changed(), map.last_changed()])
        && !regions.iter().any(|parts| is_new(&parts))
    {
        return;
    }
    let numbering = points.numbering();
    let (pressures, mut is_changed) = survey(&ranges, &uses, numbering.blocks, live_ins.last_changed());
    // An instruction may have moved past a third region, and taken the end of a segment along unchanged.
    for (code, ..) in regions.iter().filter(is_new) {
        code.registers.iter().for_each(|register| is_changed[register.reg.index()] = true);
    }
    for &block in numbering.blocks.blocks() {
        let mut pressure = pressures.of(numbering.blocks, block);
        for &region in map.of_block(block) {
            let (code, Order(order), old, old_through) =
                regions.get(region).expect("a region has been gathered");
            let look_up = |register: &LocalRegister| {
                let (range, _) =
                    ranges.get(entities.entity(register.reg)).expect("a register has a live range");
                let ends = [order[0], order[order.len() - 1]].map(|node| code.node(node).id);
                lanes_around(numbering, &range, ends)
            };
            let old = old.filter(|old| old.is_changed_after(code.last_changed()));
            let differs = |(register, lanes): (&LocalRegister, &LiveLanes)| {
                is_changed[register.reg.index()] && look_up(register) != *lanes
            };
            let (at_entry, at_exit) =
                match old.filter(|old| !code.registers.iter().zip(&old.lanes).any(differs)) {
                    Some(old) => (old.at_entry, old.at_exit),
                    None => {
                        let new = RegionLiveness::new(&code, code.registers.iter().map(look_up).collect());
                        let ends = (new.at_entry, new.at_exit);
                        liveness.set(region, new);
                        ends
                    }
                };
            let through = PassingThrough(pressure - at_entry);
            if old_through != Some(&through) {
                passing.set(region, through);
            }
            pressure = through.0 + at_exit;
        }
    }
    live_ins.set(pressures);
}

/// What is live before the first and after the last of some instructions in a row, which name the register.
#[inline]
fn lanes_around(numbering: Numbering, range: &LiveRange, [first, last]: [InstructionId; 2]) -> LiveLanes {
    if let [Segment { start: ProgramPoint::Late(writer), end: ProgramPoint::Late(reader), lanes }] =
        range.segments[..]
        && numbering.order.block(writer) == numbering.order.block(first)
    {
        let label = |instruction| numbering.order.label(instruction);
        let held_if = |condition: bool| if condition { lanes } else { LaneMask::NONE };
        return LiveLanes {
            entry: held_if(label(writer) < label(first) && label(first) <= label(reader)),
            exit: held_if(label(writer) <= label(last) && label(last) < label(reader)),
        };
    }
    LiveLanes {
        entry: numbering.lanes_before(range, ProgramPoint::Early(first)),
        exit: numbering.lanes_at(range, ProgramPoint::After(last)),
    }
}

/// Sums up what enters each block, and finds the registers whose ranges have changed after `since`.
fn survey(
    ranges: &Ranges,
    uses: &DefUse,
    blocks: &BlockOrder,
    since: Option<Tick>,
) -> (LiveInPressures, Vec<bool>) {
    let mut steps = vec![Pressure::ZERO; blocks.blocks().len() + 1];
    let mut is_changed = vec![since.is_none(); uses.register_count()];
    for (range, &OfRegister(reg)) in ranges {
        if since.is_some_and(|since| range.is_changed_after(since)) {
            is_changed[reg.index()] = true;
        }
        for segment in &range.segments {
            let ProgramPoint::Entry(first) = segment.start else { continue };
            let last = if let ProgramPoint::Exit(last) = segment.end { last } else { first };
            let size = Pressure::of(File::of(uses.class(reg)), segment.lanes.dwords() as i32);
            steps[blocks.rank(first) as usize] += size;
            steps[blocks.rank(last) as usize + 1] -= size;
        }
    }
    for rank in 1..steps.len() {
        steps[rank] = steps[rank] + steps[rank - 1];
    }
    (LiveInPressures(steps), is_changed)
}
