//! The syntax tree.

use super::operations::Operation;

/// A kernel with its callees and its launch.
pub struct Program {
    pub(super) seed: u64,
    pub(super) groups: [u32; 3],
    pub(super) group_size: [u32; 3],
    /// The kernel's scalar arguments.
    pub(super) arguments: Vec<u32>,
    /// Whether the kernel declares its group size.
    pub(super) requires_size: bool,
    pub(super) vgpr_limit: Option<u32>,
    pub(super) sgpr_limit: Option<u32>,
    pub(super) lds_words: u32,
    /// How many rows the output has.
    pub(super) output_rows: u32,
    /// Each calls only those before it. The last is the kernel.
    pub(super) functions: Vec<Function>,
}

#[derive(Default)]
pub struct Function {
    /// The first `parameters` are its `uint` parameters.
    pub variables: Vec<Type>,
    pub parameters: usize,
    pub is_static: bool,
    /// The words of its private array.
    pub array: u32,
    pub body: Vec<Statement>,
    pub result: Option<Expression>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Bool,
    Uint,
    Ulong,
    Float,
    Double,
}

/// An index into [`Function::variables`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variable(pub usize);

#[derive(Clone)]
pub enum Expression {
    Constant(u32),
    Variable(Variable),
    ItemId(usize),
    GroupId(usize),
    /// As the dispatch gives it, not as a constant.
    GroupSize(usize),
    Apply(&'static Operation, Vec<Expression>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Input,
    Output,
    Local,
    Private,
    /// The four words to which a callee's generic pointer points.
    Borrowed,
}

/// The word `index + offset` of a memory.
#[derive(Clone)]
pub struct Place {
    pub memory: Memory,
    pub index: Expression,
    pub offset: u32,
}

/// What is accessed at a place.
#[derive(Clone, Copy)]
pub enum Shape {
    /// So many words, aligned to their size.
    Words(usize),
    /// The `part`th piece of a word.
    Narrow { bits: u32, is_signed: bool, part: u32 },
}

/// Atomics whose order does not matter, as long as a word gets only one kind.
#[derive(Clone, Copy)]
pub enum Atomic {
    Add,
    Xor,
    Max,
}

/// Ways to read another lane. All stay within 32 lanes, so the wave's size does not matter.
#[derive(Clone, Copy)]
pub enum Shuffle {
    Xor(u32),
    /// Two bits for each lane of a quad.
    Quad(u32),
    /// Within 16 lanes.
    RotateRight(u32),
}

pub enum Statement {
    Assign(Variable, Expression),
    Load(Vec<Variable>, Place, Shape),
    Store(Place, Shape, Vec<Expression>),
    Atomic(Atomic, Place, Expression),
    Shuffle(Variable, Shuffle, Variable),
    If(Expression, Vec<Statement>, Vec<Statement>),
    /// Counts a variable from zero to below a bound.
    Loop(Variable, Expression, Vec<Statement>),
    BreakIf(Expression),
    Barrier,
    Call {
        result: Variable,
        callee: usize,
        lent: Place,
        arguments: Vec<Expression>,
    },
    /// Inline assembly that overwrites a VGPR and an SGPR.
    Clobber {
        vgpr: u32,
        sgpr: u32,
    },
}

impl Program {
    pub(super) fn items(&self) -> u32 {
        self.group_size.iter().product()
    }

    /// The words of one row of the output, in which each work-item of the launch owns four.
    pub(super) fn output_row(&self) -> u32 {
        4 * self.items() * self.groups.iter().product::<u32>()
    }

    pub(super) fn output_words(&self) -> u32 {
        self.output_rows * self.output_row()
    }
}
