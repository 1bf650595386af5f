//! Giving the undefined dwords of an input a place, where a result must not overlap that input.

use bevy_ecs::prelude::*;
use wavelift_components::target::Opcode;
use wavelift_components::{Annotations, ProgramPoint, RegisterFlags, RegisterOperand};

use super::ranges::{dwords_of, sub_reg_of};
use super::timeline::Timeline;
use crate::edit::Editor;
use crate::liveness::LiveRanges;
use crate::points::Numbering;
use crate::uses::DefUse;

/// Defines such dwords just before each instruction that writes early. Returns whether there were any.
pub(super) fn define_inputs(world: &mut World, timeline: &Timeline) -> bool {
    let (uses, numbering) = (world.resource::<DefUse>(), Numbering::of(world));
    let mut missing = Vec::new();
    for (_, id) in timeline.instructions() {
        let operands = uses.operands(id).filter_map(|named| named.register());
        if !operands.clone().any(|it| it.flags.contains(RegisterFlags::EARLY_CLOBBER)) {
            continue;
        }
        for input in operands.filter(|it| !it.is_def() && !it.is_undef()) {
            let Some(reg) = input.virtual_reg().filter(|&reg| uses.class(reg).bank().is_vector()) else {
                continue;
            };
            let (class, range) = (uses.class(reg), LiveRanges::of(world, reg));
            let (live, (first, count)) =
                (numbering.lanes_before(range, ProgramPoint::Early(id)), dwords_of(class, input.sub));
            let parts = (first..first + count).map(|dword| sub_reg_of(class, dword, 1));
            let undefined = parts.filter(|&sub| live.any() && !live.overlaps(uses.lanes(reg, sub)));
            missing.extend(undefined.map(|sub| (id, RegisterOperand::write(reg).part(sub))));
        }
    }
    let mut editor = Editor::new(world);
    for &(id, result) in &missing {
        let definition = editor.create(Opcode::IMPLICIT_DEF.into(), &[result.into()], Annotations::default());
        editor.place(definition, editor.order().block(id), Some(id));
    }
    !missing.is_empty()
}
