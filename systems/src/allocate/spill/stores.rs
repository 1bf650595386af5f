//! Choosing where an evicted unit is stored.
//!
//! Its home must hold its value at each reload. Two ways see to that, and the cheaper is taken: a store after each
//! write, or at the exits of a loop in which the unit never leaves; or a store wherever it leaves after a write.

use bevy_ecs::prelude::*;
use wavelift_components::ReadFunction;
use wavelift_components::target::Opcode;

use super::units::{UnitId, Units, any_within, first_from};
use super::walk::Eviction;
use crate::allocate::timeline::Time;
use crate::cost::{SpillTuning, Timing};
use crate::flow::LoopId;
use crate::lists::Lists;
use crate::uses::DefUse;

/// A write of a unit's home.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Store {
    pub time: Time,
    /// Whether the unit has no defined value, so that nothing need be stored.
    pub is_undefined: bool,
}

pub(super) struct Stores<'a> {
    world: &'a World,
    units: &'a Units<'a>,
    tuning: &'a SpillTuning,
    /// By loop, the ranks of the blocks outside it that it leads to.
    exits: Lists<usize>,
}

impl<'a> Stores<'a> {
    pub fn new(world: &'a World, units: &'a Units<'a>, tuning: &'a SpillTuning) -> Self {
        let mut pairs = Vec::new();
        for stretch in &units.timeline.stretches {
            for &to in units.graph.successors(stretch.block) {
                let entry = units.timeline.of_block(to).times.start;
                let left = units
                    .loops
                    .around(stretch.block)
                    .take_while(|id| !units.spans[id.index()].contains(&entry));
                pairs.extend(left.map(|id| (id.index(), units.timeline.rank(to))));
            }
        }
        Self { world, units, tuning, exits: Lists::grouped(units.loops.count(), pairs.into_iter()) }
    }

    /// The stores of a unit, in order. So are its evictions and reloads.
    pub fn of(&self, unit: UnitId, evictions: &[Eviction], reloads: &[Time]) -> Vec<Store> {
        let left: Vec<Time> = evictions.iter().map(|eviction| eviction.time).collect();
        let after_writes = self.after_writes(unit, &left, reloads);
        self.at_evictions(evictions)
            .filter(|stores| self.cost(stores) < self.cost(&after_writes))
            .unwrap_or(after_writes)
    }

    fn cost(&self, stores: &[Store]) -> f32 {
        let real = stores.iter().filter(|store| !store.is_undefined);
        real.map(|store| self.units.timeline.at(store.time).frequency + self.tuning.price_of_store).sum()
    }

    fn at_evictions(&self, evictions: &[Eviction]) -> Option<Vec<Store>> {
        let store = |eviction: &Eviction| {
            let safe = &self.units.timeline.at(eviction.time).safe;
            let time = eviction.idle_from.min(eviction.time).max(safe.start);
            let time = self.after_latency(eviction.unit, time, eviction.time);
            (time <= eviction.time && safe.contains(&time)).then_some(Store { time, is_undefined: false })
        };
        evictions.iter().filter(|eviction| eviction.is_dirty).map(store).collect::<Option<_>>().map(in_order)
    }

    fn after_writes(&self, unit: UnitId, evictions: &[Time], reloads: &[Time]) -> Vec<Store> {
        let Units { timeline, loops, spans, .. } = self.units;
        let (uses, writes) = (self.world.resource::<DefUse>(), &self.units.writes[unit.index()]);
        let mut stores = Vec::new();
        for (index, &written) in writes.iter().enumerate() {
            let stretch = timeline.at(written);
            let is_replaced =
                |&next: &Time| next < stretch.times.end && !any_within(reloads, &(written + 1..next + 1));
            if writes.get(index + 1).is_some_and(is_replaced) {
                continue;
            }
            let is_undefined =
                timeline.instruction(written).is_some_and(|id| uses.opcode(id) == Opcode::IMPLICIT_DEF);
            let time = self.after_latency(
                unit,
                written + 1,
                first_from(evictions, written + 1).unwrap_or(Time::MAX),
            );
            let mut best = vec![Store { time, is_undefined }];
            let stays = |id: &LoopId| {
                !any_within(evictions, &spans[id.index()]) && !any_within(reloads, &spans[id.index()])
            };
            for id in loops.around(stretch.block).take_while(stays) {
                let at_exits = self.at_exits(unit, id, evictions);
                best = at_exits.filter(|stores| self.cost(stores) <= self.cost(&best)).unwrap_or(best);
            }
            stores.extend(best);
        }
        in_order(stores)
    }

    fn at_exits(&self, unit: UnitId, id: LoopId, evictions: &[Time]) -> Option<Vec<Store>> {
        let exits = self.exits[id.index()].iter().map(|&rank| &self.units.timeline.stretches[rank]);
        let stores = exits.filter(|exit| self.units.is_live(unit, exit.times.start)).map(|exit| {
            let is_resident = !any_within(evictions, &(exit.times.start..exit.safe.start));
            (is_resident && !exit.safe.is_empty())
                .then_some(Store { time: exit.safe.start, is_undefined: false })
        });
        stores.collect()
    }

    /// A store that directly follows a load would wait for it. It moves down, no further than `latest`.
    fn after_latency(&self, unit: UnitId, time: Time, latest: Time) -> Time {
        let (Units { timeline, reads, writes, .. }, uses) = (self.units, self.world.resource::<DefUse>());
        let writer = time.checked_sub(1).filter(|before| writes[unit.index()].binary_search(before).is_ok());
        let timing = |id| Timing::of(self.world.target(), uses.opcode(id));
        let is_slow =
            writer.and_then(|time| timeline.instruction(time)).is_some_and(|id| timing(id).is_long());
        let next = |times: &[Time]| first_from(times, time).unwrap_or(Time::MAX);
        match timeline.at(time).last_safe().filter(|_| is_slow && timeline.is_safe(time)) {
            Some(last) => {
                last.min(latest).min(next(&reads[unit.index()])).min(next(&writes[unit.index()])).max(time)
            }
            None => time,
        }
    }
}

fn in_order(mut stores: Vec<Store>) -> Vec<Store> {
    stores.sort_unstable();
    stores.dedup_by_key(|store| store.time);
    stores
}
