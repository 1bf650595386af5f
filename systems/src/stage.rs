//! Guards that refuse MIR from the wrong stage of llc, and say which option gives the right one.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, RegClass, Release, Target, opcode};
use wavelift_components::{
    Diagnostics, Function, Instruction, Operand, OperandOf, Origin, Registers, Severity, Span,
    VirtualRegister,
};

const SSA_CUTS: &str = "this pass needs SSA form: stop llc with `-stop-before=si-fix-sgpr-copies` for SGPR \
                        copies, or `-stop-before=livevars` for VGPR live ranges";
const SCHEDULING_CUT: &str = "stop llc with `-stop-before=machine-scheduler`";
const ALLOCATED: &str = "the function's registers are already allocated";

const STRUCTURED_CONTROL_FLOW: [Opcode; 5] =
    [opcode!("SI_IF"), opcode!("SI_ELSE"), opcode!("SI_IF_BREAK"), opcode!("SI_LOOP"), opcode!("SI_END_CF")];

/// Refuses a function unless each virtual register is written at most once, and whole.
pub fn require_ssa(
    function: Res<Function>,
    registers: Res<Registers>,
    operands: Query<(&Operand, &OperandOf)>,
    origins: Query<&Origin>,
    mut diagnostics: ResMut<Diagnostics>,
) {
    let writes = || {
        operands.iter().filter_map(|(operand, owner)| {
            let register = operand.register().filter(|register| register.is_def())?;
            Some((register.virtual_reg()?, register.sub, owner.0))
        })
    };
    let mut counts = vec![0u8; registers.count()];
    let mut is_broken = false;
    for (reg, sub, _) in writes() {
        is_broken |= counts[reg.index()] > 0 || !sub.is_none();
        counts[reg.index()] = counts[reg.index()].saturating_add(1);
    }
    let first_fault = || {
        let faults = writes().filter_map(|(reg, sub, instruction)| {
            let cause = match counts[reg.index()] {
                2.. => "this instruction writes a register that has several definitions",
                _ if !sub.is_none() => "this instruction writes only a part of a register",
                _ => return None,
            };
            Some((origins.get(instruction).map_or(Span::EMPTY, |origin| origin.position), cause))
        });
        faults.min_by_key(|&(position, cause)| (position.start, cause))
    };
    let fault = if function.is_allocated {
        Some((function.position, ALLOCATED))
    } else if is_broken {
        first_fault()
    } else {
        (function.is_ssa == Some(false)).then_some((function.position, "the function says `isSSA: false`"))
    };
    if let Some((position, cause)) = fault {
        diagnostics.report(Severity::Error, position, format!("{cause}; {SSA_CUTS}"));
    }
}

/// Refuses a result with an opcode or a register class that the input's release of LLVM lacks.
pub fn require_own_release(
    function: Res<Function>,
    target: Res<Target>,
    instructions: Query<&Instruction>,
    classes: Query<&VirtualRegister>,
    mut diagnostics: ResMut<Diagnostics>,
) {
    let release = target.release();
    if release == Release::default() {
        return;
    }
    let opcodes = instructions.iter().map(|it| it.opcode).filter(|opcode| !opcode.is_in(release));
    let classes = classes.iter().map(|it| it.class).filter(|class| !class.is_in(release));
    if let Some(name) = opcodes.map(Opcode::name).chain(classes.map(RegClass::name)).min() {
        let message = format!("the result needs `{name}` as LLVM 22 has it; leave this pass to {release}");
        diagnostics.report(Severity::Error, function.position, message);
    }
}

/// Refuses a function whose registers are allocated.
pub fn require_unallocated(function: Res<Function>, mut diagnostics: ResMut<Diagnostics>) {
    if function.is_allocated {
        diagnostics.report(Severity::Error, function.position, format!("{ALLOCATED}; {SCHEDULING_CUT}"));
    }
}

/// Refuses a function that is allocated, or from before llc lowers PHIs and divergent control flow.
///
/// llc's own scheduler breaks on PHIs, but takes `SI_IF` and its kin in typed MIR. So those are refused
/// only where the function says that it is in SSA form, as one from an earlier cut does.
pub fn require_pre_allocation(
    function: Res<Function>,
    instructions: Query<(&Instruction, &Origin)>,
    mut diagnostics: ResMut<Diagnostics>,
) {
    if function.is_allocated {
        return require_unallocated(function, diagnostics);
    }
    let is_too_early = |opcode| {
        opcode == Opcode::PHI || (function.is_ssa == Some(true) && STRUCTURED_CONTROL_FLOW.contains(&opcode))
    };
    let faults = instructions.iter().filter(|(instruction, _)| is_too_early(instruction.opcode));
    if let Some((instruction, origin)) = faults.min_by_key(|(it, origin)| (origin.position.start, it.opcode))
    {
        let name = instruction.opcode.name();
        let message = format!("`{name}` must be lowered before scheduling; {SCHEDULING_CUT}");
        diagnostics.report(Severity::Error, origin.position, message);
    }
}
