//! Tests with a host that is not our LLVM: it numbers everything backwards, and may differ in one more thing.

use wavelift::components::target::{
    Opcode, OpcodeFlags, PhysReg, RegClass, RegMask, SubReg, Target, opcode, reg_class, sub_reg,
};

use crate::dictionary::{EFFECTS, Term, Vocabulary};
use crate::interface::{
    Level, NONE, OperandKind, PassKind, Range, RawBlock, RawExtent, RawFunction, RawInstruction, RawOpcode,
    RawOperand, RawRegister, RawRequest, RawSlot, Slice, Table,
};
use crate::run::{Outcome, run};

const SOURCE: Opcode = opcode!("V_MOV_B64_PSEUDO");
const SCALAR: Opcode = opcode!("S_NOT_B32");
const VECTOR: Opcode = opcode!("V_NOT_B32_e32");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fork {
    Renumbered,
    Renames(&'static str),
    AddsOperand(Opcode),
    DropsImplicitUses(Opcode),
    AddsSideEffects(Opcode),
    TiesOperands(Opcode),
    ChangesOperandClasses(Opcode),
    ShiftsLanes(Table),
}

/// Its own inverse. None stays 0.
fn flip<T: Term>(id: usize) -> usize {
    if T::NONE.is_some() { (T::COUNT - id) % T::COUNT } else { T::COUNT - 1 - id }
}

fn theirs<T: Term>(term: T) -> u32 {
    flip::<T>(term.index()) as u32
}

fn ours<T: Term>(id: u32) -> T {
    T::from_index(flip::<T>(id as usize))
}

impl Vocabulary for Fork {
    fn count(&self, table: Table) -> u32 {
        [Opcode::COUNT, PhysReg::COUNT, RegClass::COUNT, SubReg::COUNT, RegMask::COUNT][table as usize] as u32
    }

    fn name(&self, table: Table, id: u32) -> &[u8] {
        let name = match table {
            _ if id >= self.count(table) => "",
            Table::Opcodes => ours::<Opcode>(id).name(),
            Table::Registers => ours::<PhysReg>(id).name(),
            Table::Classes => ours::<RegClass>(id).name(),
            Table::SubRegs => ours::<SubReg>(id).name(),
            Table::RegMasks => ours::<RegMask>(id).name(),
        };
        if *self == Self::Renames(name) { b"Novel" } else { name.as_bytes() }
    }

    fn extent(&self, table: Table, id: u32) -> RawExtent {
        let (lanes, bit_offset, bits) = if table == Table::Classes {
            let class: RegClass = ours(id);
            (class.lanes(), 0, class.bits())
        } else {
            let sub: SubReg = ours(id);
            (sub.lanes(), sub.bit_offset(), sub.bits())
        };
        RawExtent { lanes: lanes.0 << u8::from(*self == Self::ShiftsLanes(table)), bit_offset, bits }
    }

    fn opcode(&self, id: u32) -> RawOpcode<'_> {
        let opcode: Opcode = ours(id);
        let list = |registers: &mut dyn Iterator<Item = PhysReg>| {
            Slice::from(&*registers.map(|reg| theirs(reg) as u16).collect::<Vec<_>>().leak())
        };
        let mut flags = opcode.flags();
        if *self == Self::AddsSideEffects(opcode) {
            flags |= OpcodeFlags::SIDE_EFFECTS;
        }
        RawOpcode {
            implicit_defs: list(&mut opcode.implicit_defs()),
            implicit_uses: list(
                &mut opcode.implicit_uses().filter(|_| *self != Self::DropsImplicitUses(opcode)),
            ),
            operand_count: opcode.operand_count() as u32 + u32::from(*self == Self::AddsOperand(opcode)),
            def_count: opcode.def_count() as u32,
            effects: EFFECTS.into_iter().zip(0..).map(|(it, bit)| u32::from(flags.contains(it)) << bit).sum(),
        }
    }

    fn slot(&self, id: u32, index: u32) -> RawSlot {
        let opcode: Opcode = ours(id);
        let class = Target::new("gfx942", "").unwrap().operand_class(opcode, index as usize);
        let class = class.filter(|_| *self != Self::ChangesOperandClasses(opcode));
        RawSlot {
            class: class.map_or(NONE, theirs),
            tied_to: if *self == Self::TiesOperands(opcode) && index == 1 { 0 } else { NONE },
            is_early_clobber: false,
        }
    }
}

pub fn request(pass: PassKind) -> RawRequest<'static> {
    RawRequest {
        statistics: Slice::default(),
        pass,
        max_waves: 0,
        dynamic_lds_bytes: 0,
        margin: 0,
        is_high_effort: false,
        rematerialises: true,
        moves: true,
    }
}

/// Runs the SGPR pass on `%0 = V_MOV_B64_PSEUDO 7; %1:sreg_32 = COPY %0.sub1; %2 = S_NOT_B32 %1`.
fn fix_copies(fork: Fork) -> Outcome {
    const DEF: u16 = 1;
    const IMPLICIT: u16 = 2;
    let operand =
        |kind, value: u32, flags| RawOperand { value: value.into(), kind, detail: 0, flags, tie: 0 };
    let named = |reg, flags| operand(OperandKind::Virtual, reg, flags);
    let implicit = |reg: PhysReg, flags| operand(OperandKind::Physical, theirs(reg), IMPLICIT | flags);
    let high = RawOperand { detail: theirs(sub_reg!("sub1")) as u16, ..named(0, 0) };
    let code = [
        (SOURCE, vec![named(0, DEF), operand(OperandKind::Immediate, 7, 0), implicit(PhysReg::EXEC, 0)]),
        (Opcode::COPY, vec![named(1, DEF), high]),
        (SCALAR, vec![named(2, DEF), named(1, 0), implicit(PhysReg::SCC, DEF)]),
    ];
    let mut operands = Vec::new();
    let instructions = code.map(|(opcode, own)| RawInstruction {
        opcode: theirs(opcode),
        flags: 0,
        operands: Range::append(&mut operands, own),
        accesses: Range::default(),
    });
    let classes = [(0, reg_class!("vreg_64_align2")), (1, reg_class!("sreg_32")), (2, reg_class!("sreg_32"))];
    let registers = classes.map(|(number, class)| RawRegister {
        number,
        class: theirs(class) as u16,
        is_whole_wave: false,
    });
    let none = Range::default();
    let blocks =
        [RawBlock { number: 0, instructions: Range { start: 0, end: 3 }, successors: none, live_ins: none }];
    let function = RawFunction {
        name: b"f"[..].into(),
        gpu: b"gfx942"[..].into(),
        blocks: blocks[..].into(),
        instructions: instructions[..].into(),
        operands: operands[..].into(),
        registers: registers[..].into(),
        next_register_number: 3,
        is_ssa: true,
        ..RawFunction::default()
    };
    run(&request(PassKind::FixSgprCopies), &function, &fork)
}

#[test]
fn a_host_with_other_numbers_is_read_and_answered_in_them() {
    // What the function does not use may differ.
    for fork in [Fork::Renumbered, Fork::Renames("V_ADD_F32_e32"), Fork::AddsOperand(opcode!("S_NOP"))] {
        let outcome = fix_copies(fork);
        assert_eq!((outcome.is_handed_back, &outcome.messages[..]), (false, &[][..]));
        let edits = outcome.edits.unwrap();
        let edits = edits.view();
        let vgpr = theirs(reg_class!("vgpr_32")) as u16;
        assert_eq!(*edits.classes, [theirs(reg_class!("vreg_64_align2")) as u16, vgpr, vgpr]);
        let [new] = &edits.instructions[..] else { panic!("one instruction is new") };
        assert_eq!((new.opcode, &edits.removed[..]), (theirs(VECTOR), &[2][..]));
        let values: Vec<_> = edits.operands[new.operands.indices()].iter().map(|it| it.value).collect();
        assert_eq!(values, [2, 1, theirs(PhysReg::EXEC).into()]);
    }
}

#[test]
fn a_function_that_reads_or_would_get_anything_else_is_handed_back() {
    let unknown = |noun| format!("this LLVM's {noun} `Novel` is not in wavelift's tables");
    let differs =
        |noun, name, what| format!("this LLVM's {noun} `{name}` differs from wavelift's in its {what}");
    for (fork, cause) in [
        (Fork::Renames("S_NOT_B32"), unknown("opcode")),
        (Fork::Renames("exec"), unknown("register")),
        (Fork::Renames("sub1"), unknown("sub-register index")),
        (Fork::Renames("sreg_32"), unknown("register class")),
        (Fork::Renames("V_NOT_B32_e32"), "this LLVM has no opcode `V_NOT_B32_e32`".to_owned()),
        (Fork::AddsOperand(SCALAR), differs("opcode", SCALAR.name(), "number of operands")),
        (Fork::AddsOperand(VECTOR), differs("opcode", VECTOR.name(), "number of operands")),
        (Fork::DropsImplicitUses(SOURCE), differs("opcode", SOURCE.name(), "implicit operands")),
        (Fork::AddsSideEffects(SCALAR), differs("opcode", SCALAR.name(), "effects")),
        (Fork::TiesOperands(SCALAR), differs("opcode", SCALAR.name(), "operand constraints")),
        (Fork::ChangesOperandClasses(SCALAR), differs("opcode", SCALAR.name(), "operand classes")),
        (Fork::ShiftsLanes(Table::SubRegs), differs("sub-register index", "sub1", "lanes")),
        (Fork::ShiftsLanes(Table::Classes), differs("register class", "vreg_64_align2", "lanes")),
    ] {
        let outcome = fix_copies(fork);
        let remark = format!("wavelift: `f` is left to LLVM's own SGPR copy fix-up: {cause}");
        assert_eq!(outcome.messages, [(Level::Remark, remark)], "{fork:?}");
        assert!(outcome.is_handed_back && outcome.edits.is_none());
    }
}
