//! The lists of registers that are live into each block.
//!
//! llc may use a register that a block does not list, so such a register loses its value there. That is only
//! noted where it could matter: where the block reads it, or a successor lists it. Whether it does matter is
//! left to the proof, since a part of a tuple may be read that has no value on this path.

use wavelift_components::RegisterFlags;
use wavelift_components::target::{LaneMask, PhysReg};

use super::places::{Halves, Place};
use super::snapshot::AllocationSnapshot;
use crate::check::report::{Side, Violation};
use crate::lists::Lists;

pub(super) struct LiveIns {
    /// By block.
    pub listed: Vec<Halves>,
    /// What loses its value on entry to each block.
    pub lost: Lists<Place>,
    /// llc's verifier refuses a read without `undef` of a register of which no part is live. A wrong value
    /// often shows in this way too, and is better told as that.
    pub first_undefined_read: Option<Violation>,
}

impl LiveIns {
    pub fn of(before: &AllocationSnapshot, after: &AllocationSnapshot) -> Result<Self, Violation> {
        let listed = after.live_ins.iter().map(vector_registers).collect();
        let mut live_ins = Self { listed, lost: Lists::default(), first_undefined_read: None };
        for (block, facts) in after.code.blocks.iter().enumerate() {
            let is_dropped = |entry: &&(PhysReg, LaneMask)| {
                Place::of(entry.0).is_none() && !after.live_ins[block].iter().any(|kept| kept.0 == entry.0)
            };
            if let Some((reg, _)) = before.live_ins[block].iter().find(is_dropped) {
                let message = format!("bb.{} no longer lists ${} as live", facts.number, reg.name());
                return Err(Violation { message, position: facts.position, side: Side::After });
            }
            live_ins.add_block(after, block);
        }
        Ok(live_ins)
    }

    fn add_block(&mut self, after: &AllocationSnapshot, block: usize) {
        let code = &after.code;
        let (mut live, mut written, mut wanted) = (self.listed[block].clone(), Halves::NONE, Halves::NONE);
        for index in code.blocks[block].steps.clone() {
            let slots = code.slots_of(&code.steps[index]);
            let placed = || slots.iter().filter_map(|slot| Some((slot, Place::named_by(slot)?)));
            let mut flags = RegisterFlags::empty();
            for (slot, place) in
                placed().filter(|(slot, _)| slot.is_read() && !slot.has(RegisterFlags::UNDEF))
            {
                flags |= slot.flags();
                wanted.insert_except(place, &written);
                if !live.meets(place) && self.first_undefined_read.is_none() {
                    let fault = format!("reads {}, which is not live, and lacks `undef`", code.spell(slot));
                    self.first_undefined_read = Some(code.blame(Side::After, index as u32, fault));
                }
            }
            if flags.contains(RegisterFlags::KILL) {
                placed()
                    .filter(|(slot, _)| slot.has(RegisterFlags::KILL))
                    .for_each(|read| live.remove(read.1));
            }
            if let Some(preserved) = after.preserved_by(index as u32) {
                live.combine(preserved, |live, preserved| live & preserved);
            }
            for (slot, place) in placed().filter(|(slot, _)| slot.is_write()) {
                written.insert(place);
                if slot.has(RegisterFlags::DEAD) { live.remove(place) } else { live.insert(place) }
            }
        }
        let mut passed_on = Halves::NONE;
        for &next in &code.successors[block] {
            passed_on.combine(&self.listed[next as usize], |ours, theirs| ours | theirs);
        }
        passed_on.combine(&written, |passed_on, written| passed_on & !written);
        wanted.combine(&passed_on, |read, passed_on| read | passed_on);
        wanted.combine(&self.listed[block], |wanted, listed| wanted & !listed);
        self.lost.push_list(wanted.runs());
    }
}

/// The vector registers in a block's list.
pub(super) fn vector_registers(list: &[(PhysReg, LaneMask)]) -> Halves {
    let mut halves = Halves::NONE;
    for (place, lanes) in list.iter().filter_map(|&(reg, lanes)| Some((Place::of(reg)?, lanes))) {
        if place.count <= 2 {
            halves.insert(place);
        } else {
            let dwords = lanes.dword_indices().map(|dword| place.first + 2 * dword as u32);
            dwords
                .take_while(|&first| first < place.end())
                .for_each(|first| halves.insert(Place { first, count: 2 }));
        }
    }
    halves
}
