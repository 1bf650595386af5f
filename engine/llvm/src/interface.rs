//! What crosses the boundary between C++ and Rust. `bridge/interface.h` has the same types, field for field.
//!
//! Blocks, instructions and virtual registers are named by their index in the function's arrays. Those
//! that the edits add take the indices that follow. Opcodes, classes, physical registers and
//! sub-registers have the host's numbers, which its [`RawVocabulary`] explains, and flags
//! the bits of the data model.

use std::borrow::Cow;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::Deref;

use wavelift::systems::vgpr_live_range::FORK_TERMINATORS;

use crate::dictionary::Vocabulary;

/// No index, or no number.
pub const NONE: u32 = u32::MAX;

/// A borrowed array. An empty one may start at null.
#[repr(C)]
pub struct Slice<'a, T> {
    start: *const T,
    length: usize,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T> From<&'a [T]> for Slice<'a, T> {
    fn from(items: &'a [T]) -> Self {
        Self { start: items.as_ptr(), length: items.len(), borrow: PhantomData }
    }
}

impl<T> Default for Slice<'_, T> {
    fn default() -> Self {
        Self::from(&[][..])
    }
}

impl<T> Deref for Slice<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.items()
    }
}

impl<'a, T> Slice<'a, T> {
    fn items(&self) -> &'a [T] {
        if self.length == 0 {
            return &[];
        }
        // SAFETY: a slice is made from a reference above, or by the caller of `wavelift_run`, who vouches for it.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}

impl Slice<'_, u8> {
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self)
    }
}

/// A stretch of one of the arrays.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Range {
    pub start: u32,
    pub end: u32,
}

impl Range {
    /// Appends `items` to `list`, and returns where they lie.
    pub fn append<T>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Self {
        let start = list.len() as u32;
        list.extend(items);
        Self { start, end: list.len() as u32 }
    }

    pub fn indices(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[repr(u8)]
#[derive(Clone, Copy)]
pub enum OperandKind {
    Virtual,
    Physical,
    Immediate,
    Block,
    SubRegIndex,
    FrameIndex,
    Symbol,
    RegisterMask,
    Other,
    /// Only in edits.
    SpillSlot,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct RawOperand {
    /// From `FrameIndex` to `Other`, an index among the function's distinct opaque operands. For a `SpillSlot`,
    /// an index in [`RawEdits::spill_slots`].
    pub value: i64,
    pub kind: OperandKind,
    /// A register's sub-register, or the number of a mask: beyond the named ones for a custom mask.
    pub detail: u16,
    pub flags: u16,
    /// One more than the index of the tied result, where the opcode does not give the tie; or else 0.
    pub tie: u16,
}

#[repr(C)]
pub struct RawInstruction {
    pub opcode: u32,
    pub flags: u32,
    pub operands: Range,
    pub accesses: Range,
}

#[repr(C)]
pub struct RawRegister {
    pub number: u32,
    /// `u16::MAX` if it has none.
    pub class: u16,
    pub is_whole_wave: bool,
}

#[repr(C)]
pub struct RawSuccessor {
    pub block: u32,
    pub weight: u32,
}

#[repr(C)]
pub struct RawLiveIn {
    pub lanes: u64,
    pub register: u16,
}

#[repr(C)]
pub struct RawBlock {
    pub number: u32,
    pub instructions: Range,
    pub successors: Range,
    pub live_ins: Range,
}

#[repr(u32)]
#[derive(Clone, Copy)]
#[expect(dead_code, reason = "only C++ makes these")]
pub enum ObjectKind {
    Unknown,
    StackSlot,
    Alloca,
    Global,
    NoAliasArgument,
    Argument,
}

#[repr(C)]
pub struct RawObject {
    pub kind: ObjectKind,
    pub number: u32,
}

#[repr(C)]
pub struct RawAccess {
    pub offset: i64,
    /// 0 if unknown.
    pub size: u64,
    pub object: RawObject,
    pub address_space: u32,
    pub pointer: u32,
    pub scopes: u32,
    pub no_alias: u32,
    pub access_type: u32,
    pub flags: u8,
}

#[repr(C)]
pub struct RawScope {
    pub domain: u32,
    pub scope: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct RawMemory<'a> {
    pub accesses: Slice<'a, RawAccess>,
    pub scope_lists: Slice<'a, Range>,
    pub scopes: Slice<'a, RawScope>,
    pub type_parents: Slice<'a, u32>,
}

/// A `"name"="value"` of the IR function.
#[repr(C)]
pub struct RawAttribute<'a> {
    pub name: Slice<'a, u8>,
    pub value: Slice<'a, u8>,
}

/// What a call leaves alone.
#[repr(C)]
pub struct RawMask<'a> {
    /// A bit for each of the host's registers.
    pub preserved: Slice<'a, u32>,
    /// Its index among the opaque operands.
    pub operand: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct RawFunction<'a> {
    pub file: Slice<'a, u8>,
    pub name: Slice<'a, u8>,
    pub gpu: Slice<'a, u8>,
    pub features: Slice<'a, u8>,
    /// As MIR names it, without the `$`; empty if none has been chosen.
    pub stack_pointer: Slice<'a, u8>,
    pub calling_convention: u32,
    pub attributes: Slice<'a, RawAttribute<'a>>,
    /// In layout order.
    pub blocks: Slice<'a, RawBlock>,
    pub successors: Slice<'a, RawSuccessor>,
    pub live_ins: Slice<'a, RawLiveIn>,
    pub instructions: Slice<'a, RawInstruction>,
    pub operands: Slice<'a, RawOperand>,
    /// Those that some operand names.
    pub registers: Slice<'a, RawRegister>,
    /// The distinct ones.
    pub masks: Slice<'a, RawMask<'a>>,
    pub memory: RawMemory<'a>,
    pub opaque_operands: u32,
    pub next_register_number: u32,
    pub next_stack_object: u32,
    pub lds_bytes: u32,
    pub preloaded_sgprs: u32,
    pub occupancy: u32,
    pub is_ssa: bool,
    pub is_strict_fp: bool,
    pub has_calls: bool,
    pub has_stack: bool,
}

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(dead_code, reason = "only C++ makes these")]
pub enum PassKind {
    FixSgprCopies,
    VgprLiveRanges,
    Schedule,
    /// Scheduling, and then the allocation of vector registers.
    Allocate,
}

/// A pass and its options, which are the same for all functions of a process.
#[repr(C)]
pub struct RawRequest<'a> {
    /// The file to append statistics to; empty for none.
    pub statistics: Slice<'a, u8>,
    pub pass: PassKind,
    /// 0 for no limit.
    pub max_waves: u32,
    pub dynamic_lds_bytes: u32,
    pub margin: i32,
    pub is_high_effort: bool,
    pub rematerialises: bool,
    pub moves: bool,
}

/// An access to a new spill slot.
#[repr(C)]
pub struct RawSpill {
    /// An index in [`RawEdits::spill_slots`], or [`NONE`] if there is no such access.
    pub slot: u32,
    pub offset: u32,
    pub bytes: u32,
    pub is_store: bool,
}

/// An instruction that has changed, or a new one. New ones come in the order of their indices.
#[repr(C)]
pub struct InstructionEdit {
    pub index: u32,
    pub opcode: u32,
    pub flags: u32,
    /// The instruction whose debug location a new one takes.
    pub location_of: u32,
    /// The instruction whose memory operands a new one takes.
    pub memory_of: u32,
    pub operands: Range,
    pub spill: RawSpill,
}

#[repr(C)]
#[derive(Default)]
pub struct BlockEdit {
    pub index: u32,
    /// In [`RawEdits::bodies`].
    pub instructions: Range,
    pub successors: Range,
    pub live_ins: Range,
    /// Whether `instructions` is filled in.
    pub has_new_body: bool,
    /// Whether `successors` and `live_ins` are.
    pub has_new_edges: bool,
}

#[repr(C)]
pub struct RawEdits<'a> {
    /// Of every register.
    pub classes: Slice<'a, u16>,
    /// Every block, in layout order.
    pub blocks: Slice<'a, BlockEdit>,
    pub instructions: Slice<'a, InstructionEdit>,
    pub operands: Slice<'a, RawOperand>,
    pub bodies: Slice<'a, u32>,
    pub removed: Slice<'a, u32>,
    /// The size of each new one, in bytes a lane.
    pub spill_slots: Slice<'a, u32>,
    pub successors: Slice<'a, RawSuccessor>,
    pub live_ins: Slice<'a, RawLiveIn>,
    /// [`NONE`] if it stays.
    pub occupancy: u32,
    /// Whether LLVM's scheduler after allocation is to leave the function alone.
    pub is_order_final: bool,
}

/// The kinds of id that the host numbers.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Table {
    Opcodes,
    Registers,
    Classes,
    SubRegs,
    RegMasks,
}

impl Table {
    pub const COUNT: usize = Self::RegMasks as usize + 1;
}

/// The part of a register that a class or a sub-register index covers.
#[repr(C)]
#[derive(PartialEq, Eq)]
pub struct RawExtent {
    pub lanes: u64,
    pub bit_offset: u32,
    pub bits: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct RawOpcode<'a> {
    pub implicit_defs: Slice<'a, u16>,
    pub implicit_uses: Slice<'a, u16>,
    pub operand_count: u32,
    pub def_count: u32,
    /// A bit for each of [`EFFECTS`](crate::dictionary::EFFECTS).
    pub effects: u32,
}

/// One explicit operand of an opcode.
#[repr(C)]
pub struct RawSlot {
    /// [`NONE`] if it has none.
    pub class: u32,
    /// For a source, the result that it is tied to; or else [`NONE`].
    pub tied_to: u32,
    pub is_early_clobber: bool,
}

/// The host's [`Vocabulary`].
#[repr(C)]
pub struct RawVocabulary {
    context: *const c_void,
    count: unsafe extern "C" fn(*const c_void, Table) -> u32,
    name: unsafe extern "C" fn(*const c_void, Table, u32, &mut Slice<u8>),
    extent: unsafe extern "C" fn(*const c_void, Table, u32) -> RawExtent,
    opcode: unsafe extern "C" fn(*const c_void, u32, &mut RawOpcode),
    slot: unsafe extern "C" fn(*const c_void, u32, u32) -> RawSlot,
}

impl Vocabulary for RawVocabulary {
    fn count(&self, table: Table) -> u32 {
        // SAFETY: the caller of `wavelift_run` vouches for the functions and their context.
        unsafe { (self.count)(self.context, table) }
    }

    fn name(&self, table: Table, id: u32) -> &[u8] {
        let mut name = Slice::default();
        // SAFETY: as above. Any id may be asked for its name.
        unsafe { (self.name)(self.context, table, id, &mut name) };
        name.items()
    }

    fn extent(&self, table: Table, id: u32) -> RawExtent {
        assert!(matches!(table, Table::Classes | Table::SubRegs) && !self.name(table, id).is_empty());
        // SAFETY: as above, and the id is in its table.
        unsafe { (self.extent)(self.context, table, id) }
    }

    fn opcode(&self, id: u32) -> RawOpcode<'_> {
        assert!(id < self.count(Table::Opcodes));
        let mut opcode = RawOpcode::default();
        // SAFETY: as above.
        unsafe { (self.opcode)(self.context, id, &mut opcode) };
        opcode
    }

    fn slot(&self, opcode: u32, index: u32) -> RawSlot {
        assert!(index < self.opcode(opcode).operand_count);
        // SAFETY: as above, and the opcode has the operand.
        unsafe { (self.slot)(self.context, opcode, index) }
    }
}

/// The weight of a diagnostic. An error fails the compilation.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Remark,
    Warning,
    Error,
}

/// The way back into LLVM.
#[repr(C)]
pub struct RawHost {
    context: *mut c_void,
    apply: unsafe extern "C" fn(*mut c_void, &RawEdits),
    report: unsafe extern "C" fn(*mut c_void, Level, *const u8, usize),
}

/// Whether a terminator of this name is one that the pass for live ranges looks for.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_marks_fork(name: Slice<u8>) -> bool {
    FORK_TERMINATORS.iter().any(|opcode| opcode.name().as_bytes() == &*name)
}

/// Runs a pass. Returns false if LLVM's own pass must take the function; `host.apply` may then still have
/// narrowed some classes.
///
/// # Safety
/// Every slice must be valid, and every enum in range, until the first call to `host`. The functions of
/// `vocabulary` and `host` must accept their context, and keep nothing that they are given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_run(
    request: &RawRequest,
    function: &RawFunction,
    vocabulary: &RawVocabulary,
    host: &RawHost,
) -> bool {
    let outcome = crate::run::run(request, function, vocabulary);
    for (level, text) in &outcome.messages {
        // SAFETY: the caller vouches for the host, and the text outlives the call.
        unsafe { (host.report)(host.context, *level, text.as_ptr(), text.len()) };
    }
    if let Some(edits) = &outcome.edits {
        // SAFETY: as above. `Edits` names only what the function has or what the edits add.
        unsafe { (host.apply)(host.context, &edits.view()) };
    }
    !outcome.is_handed_back
}
