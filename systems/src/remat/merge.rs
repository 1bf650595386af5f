//! Joining copies of one wide load.
//!
//! Moves are planned a value at a time, so each may fetch its own dword of a wide load. Copies that stand
//! near each other and fetch neighbouring dwords become one again.

use ahash::AHashMap;
use wavelift_components::Pressure;

use super::Rematerialiser;
use super::graph::{PlanInstruction, PlanOperandId};
use crate::placement::purity::Needs;

impl Rematerialiser<'_> {
    /// Points the readers of each copy of a load at an earlier copy in its region, as long as pressure stays
    /// within the limit, or goes above it by no more than `overdraft`.
    pub(super) fn merge_loads(&mut self, overdraft: Pressure) {
        let first = self.graph.linear.len();
        let mut copies: Vec<_> = (first..self.is_deleted.len() as u32).map(PlanInstruction).collect();
        let mut writes: AHashMap<_, usize> = AHashMap::new();
        for operand in self.graph.operands.iter().filter(|it| it.is_def && it.instruction.0 >= first) {
            *writes.entry(operand.reg).or_default() += 1;
        }
        copies.retain(|&copy| self.graph.needs(copy).is_some_and(|needs| needs.contains(Needs::MEMORY)));
        copies.sort_by_key(|&copy| self.graph.position(copy));
        let mut leaders = AHashMap::new();
        for copy in copies {
            let mut defs = self.graph.operands_of(copy);
            defs.retain(|operand| self.graph.operand(*operand).is_def);
            let [def] = defs[..] else { continue };
            let (graph, width) = (&self.graph, self.graph.linear.tuning.max_load_dwords);
            let read = graph
                .operand(def)
                .values
                .iter()
                .map(|&value| graph.value(value))
                .filter(|it| !it.readers.is_empty());
            let (Some(low), Some(high)) = (read.clone().next(), read.clone().next_back()) else { continue };
            if writes[&graph.operand(def).reg] > 1 || low.dword / width != high.dword / width {
                continue;
            }
            let site = graph.position(copy);
            let leader = leaders
                .entry((graph.source(copy), graph.linear.region(site), low.dword / width))
                .or_insert(def);
            let (held, needed) =
                (graph.position_of_operand(*leader) as usize..site as usize, read.count() as i32);
            if *leader != def
                && self.headroom[low.file as usize].least_in(held) + overdraft[low.file] >= needed
            {
                self.read_from(*leader, def);
            } else {
                *leader = def;
            }
        }
    }

    /// Has all that read one result read an equal one.
    fn read_from(&mut self, new: PlanOperandId, old: PlanOperandId) {
        let (new, old) = (self.graph.operand(new).clone(), self.graph.operand(old).clone());
        for &value in &old.values {
            for reader in self.graph.value(value).readers.clone() {
                if self.still_reads(reader, value) {
                    let operand = &mut self.graph.operands[reader.index()];
                    operand.reg = new.reg;
                    let equal = |read| {
                        old.values.iter().zip(&new.values).find(|pair| pair.0 == read).map(|pair| *pair.1)
                    };
                    operand.values = operand.values.iter().filter_map(equal).collect();
                    self.attach(reader);
                }
            }
        }
        self.shorten(old.values.into_vec());
    }
}
