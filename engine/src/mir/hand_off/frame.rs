//! The distances between stack objects.
//!
//! Before the scheduler, llc lays the objects out in one block, and reaches some from the address of another. MIR
//! does not say that it did, so a resumed llc lays them out again, in the same order but from wherever the frame
//! then ends. The padding is the same as before if the first object is aligned as strictly as any.

use super::{HandOff, LossKind};
use crate::mir::stream::span_of;
use crate::mir::yaml::Pairs;

#[derive(Default)]
struct StackObject<'a> {
    id: &'a str,
    size: u64,
    alignment: Option<(u64, &'a str)>,
    local_offset: Option<u64>,
}

impl StackObject<'_> {
    fn alignment(&self) -> u64 {
        self.alignment.map_or(1, |(bytes, _)| bytes.max(1))
    }
}

/// The objects of the block, in order.
fn placed_objects(stack: &str) -> Vec<StackObject<'_>> {
    let mut objects: Vec<StackObject> = Vec::new();
    for (key, value) in Pairs(stack) {
        match (key, objects.last_mut(), value.parse().ok()) {
            ("id", ..) => objects.push(StackObject { id: value, ..StackObject::default() }),
            ("size", Some(object), Some(bytes)) => object.size = bytes,
            ("alignment", Some(object), Some(bytes)) => object.alignment = Some((bytes, value)),
            ("local-offset", Some(object), offset) => object.local_offset = offset,
            _ => {}
        }
    }
    objects.retain(|object| object.local_offset.is_some());
    objects
}

impl HandOff {
    pub(super) fn keep_frame_layout(&mut self, source: &str, stack: &str) {
        let objects = placed_objects(stack);
        let [first, _, ..] = &objects[..] else { return };
        let place = |end: u64, object: &StackObject| {
            let offset = end.checked_next_multiple_of(object.alignment())?;
            offset.checked_add(object.size).filter(|_| object.local_offset == Some(offset))
        };
        let is_in_order = objects.iter().try_fold(0, place).is_some();
        let strictest = objects.iter().map(StackObject::alignment).max().unwrap_or(1);
        match first.alignment {
            _ if is_in_order && first.alignment() == strictest => {}
            Some((_, text)) if is_in_order => {
                self.repairs.push((span_of(source, text), strictest.to_string()))
            }
            _ => self.lose(LossKind::FrameLayout, span_of(source, first.id)),
        }
    }
}
