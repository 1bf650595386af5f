//! What can be observed of a run.

use wavelift::components::AddressSpace;

use super::Word;

/// One thing that a lane did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// What the lane had last written to a dword when it reached a barrier or the end. These are
    /// listed by address, so the order of independent stores does not show.
    Store {
        /// The memory: global, local or private.
        space: AddressSpace,
        /// The dword's address.
        address: u64,
        /// The bits written.
        mask: u32,
        /// Their values.
        value: Word,
    },
    /// An instruction with a side effect, or a steered branch.
    Effect {
        /// Its opcode, without the encoding.
        name: &'static str,
        /// Its inputs, dword by dword.
        inputs: Vec<Word>,
    },
}

impl Event {
    fn allows(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Store { space, address, mask, value }, &Self::Store { value: found, .. }) => {
                *other == Self::Store { space: *space, address: *address, mask: *mask, value: found }
                    && value.allows(found)
            }
            (Self::Effect { name, inputs }, Self::Effect { name: other_name, inputs: found }) => {
                (name, inputs.len()) == (other_name, found.len())
                    && inputs.iter().zip(found).all(|(input, &found)| input.allows(found))
            }
            _ => false,
        }
    }
}

/// Each lane's events, in order. Lanes are kept apart, so that serving them in turns, as a waterfall
/// loop does, is the same as serving them at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    /// By lane. One more list, the last, holds what the wave did as a whole.
    pub lanes: Vec<Vec<Event>>,
}

impl Trace {
    /// Whether `after` is this trace, but for bits that are poison here; else the first difference.
    pub fn allows(&self, after: &Self) -> Result<(), String> {
        for (lane, (before, after)) in self.lanes.iter().zip(&after.lanes).enumerate() {
            let same = before.iter().zip(after).take_while(|(before, after)| before.allows(after)).count();
            if same < before.len().max(after.len()) {
                let (before, after) = (before.get(same), after.get(same));
                return Err(format!("lane {lane}, event {same}:\n  before {before:x?}\n   after {after:x?}"));
            }
        }
        Ok(())
    }

    /// The dwords that a lane's last side effect read, such as the operands of `S_ENDPGM`.
    pub fn last_inputs(&self, lane: usize) -> Vec<u32> {
        let inputs = self.lanes[lane].iter().rev().find_map(|event| match event {
            Event::Effect { inputs, .. } => Some(inputs),
            Event::Store { .. } => None,
        });
        inputs.into_iter().flatten().map(|input| input.value as u32).collect()
    }
}
