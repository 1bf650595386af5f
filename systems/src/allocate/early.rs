//! Making sure that a result which is written early overlaps no input.

use bevy_ecs::prelude::*;
use wavelift_components::target::Opcode;
use wavelift_components::{Annotations, ProgramPoint, RegisterFlags, RegisterOperand};

use super::ranges::{dwords_of, sub_reg_of};
use super::timeline::Timeline;
use crate::assignment::OwnAllocator;
use crate::edit::Editor;
use crate::liveness::LiveRanges;
use crate::points::Numbering;
use crate::uses::DefUse;

/// Flags the results that an opcode writes early, where LLVM has changed the opcode and not the flag.
pub fn flag_early_results(world: &mut World) {
    if !world.contains_resource::<OwnAllocator>() {
        return;
    }
    let mut editor = Editor::new(world);
    for id in editor.order().ids() {
        let (uses, is_placed) = (editor.index(), editor.order().is_placed(id));
        let result =
            (is_placed && uses.opcode(id).is_early_clobber(0)).then(|| editor.register(id, 0)).flatten();
        let is_vector =
            |it: &RegisterOperand| it.virtual_reg().is_some_and(|reg| uses.class(reg).bank().is_vector());
        if let Some(result) =
            result.filter(is_vector).filter(|it| !it.flags.contains(RegisterFlags::EARLY_CLOBBER))
        {
            editor.set_operand(id, 0, result.with(RegisterFlags::EARLY_CLOBBER));
        }
    }
}

/// Gives the undefined dwords of such an instruction's inputs a place, by defining them just before it. Returns
/// whether there were any.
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
