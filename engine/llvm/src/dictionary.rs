//! Translates between the host's ids and ours, by name.
//!
//! A fork of LLVM 22 may number opcodes, registers, classes and sub-register indices in its own way, add
//! some, and change what others mean. Each id is matched when a function first needs it, and counts only
//! if the host describes it as our tables do.

use std::cell::RefCell;
use std::hash::Hash;

use ahash::AHashMap;
use wavelift::components::target::{Opcode, OpcodeFlags, PhysReg, RegClass, RegMask, SubReg, Target};

use crate::interface::{NONE, RawExtent, RawOpcode, RawSlot, Table};

/// What the host says of its ids.
pub trait Vocabulary {
    fn count(&self, table: Table) -> u32;
    /// Empty beyond the count. The other questions are asked only of ids that have a name.
    fn name(&self, table: Table, id: u32) -> &[u8];
    /// Of a class or a sub-register index.
    fn extent(&self, table: Table, id: u32) -> RawExtent;
    fn opcode(&self, id: u32) -> RawOpcode<'_>;
    fn slot(&self, opcode: u32, index: u32) -> RawSlot;
}

/// The bits of [`RawOpcode::effects`]. A pass may get an opcode wrong if the host has one that we lack.
pub const EFFECTS: [OpcodeFlags; 11] = [
    OpcodeFlags::TERMINATOR,
    OpcodeFlags::BRANCH,
    OpcodeFlags::RETURN,
    OpcodeFlags::CALL,
    OpcodeFlags::MAY_LOAD,
    OpcodeFlags::MAY_STORE,
    OpcodeFlags::SIDE_EFFECTS,
    OpcodeFlags::MAY_RAISE_FP_EXCEPTION,
    OpcodeFlags::CONVERGENT,
    OpcodeFlags::NOT_DUPLICABLE,
    OpcodeFlags::VARIADIC,
];

thread_local! {
    /// By table and by our id, the host's id of that name. It is made when a pass first brings in something
    /// that its function did not have, and is only a hint: each answer is matched like any other id.
    static HOST_IDS: RefCell<[Vec<u32>; Table::COUNT]> = RefCell::default();
}

/// Where the host and our tables disagree.
#[derive(Debug, PartialEq, Eq)]
pub struct Mismatch(pub String);

/// A kind of id.
pub trait Term: Copy + Eq + Hash {
    const TABLE: Table;
    const NOUN: &str;
    const COUNT: usize;
    /// Ours for the host's 0, where that stands for none.
    const NONE: Option<Self>;

    fn named(name: &str) -> Option<Self>;
    fn name(self) -> &'static str;
    fn index(self) -> usize;
    fn from_index(index: usize) -> Self;
    /// What the host's `id` of the same name has otherwise, if anything.
    fn difference(self, id: u32, dictionary: &mut Dictionary) -> Option<&'static str>;
}

macro_rules! terms {
    ($($id:ident in $table:ident, $noun:literal, $none:expr, $difference:expr;)*) => {$(
        impl Term for $id {
            const TABLE: Table = Table::$table;
            const NOUN: &str = $noun;
            const COUNT: usize = $id::COUNT;
            const NONE: Option<Self> = $none;

            fn named(name: &str) -> Option<Self> {
                $id::named(name)
            }

            fn name(self) -> &'static str {
                $id::name(self)
            }

            fn index(self) -> usize {
                $id::index(self)
            }

            fn from_index(index: usize) -> Self {
                $id(index as u16)
            }

            fn difference(self, id: u32, dictionary: &mut Dictionary) -> Option<&'static str> {
                $difference(dictionary, self, id)
            }
        }
    )*};
}

terms! {
    Opcode in Opcodes, "opcode", None, Dictionary::compare_opcodes;
    RegClass in Classes, "register class", None, Dictionary::compare_classes;
    SubReg in SubRegs, "sub-register index", Some(SubReg::NONE), Dictionary::compare_sub_regs;
    // A register's name says what it is made of, and a mask goes back to the host as it came.
    PhysReg in Registers, "register", Some(PhysReg::NONE), |_, _, _| None;
    RegMask in RegMasks, "register mask", None, |_, _, _| None;
}

/// The ids that one function has needed so far.
pub struct Dictionary<'a> {
    host: &'a dyn Vocabulary,
    target: Target,
    ours: AHashMap<(Table, u32), usize>,
    theirs: AHashMap<(Table, usize), u32>,
}

impl<'a> Dictionary<'a> {
    pub fn new(host: &'a dyn Vocabulary, target: Target) -> Self {
        Self { host, target, ours: AHashMap::new(), theirs: AHashMap::new() }
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// Our id for one of the host's.
    pub fn import<T: Term>(&mut self, id: impl Into<u32>) -> Result<T, Mismatch> {
        let id = id.into();
        if let Some(none) = T::NONE.filter(|_| id == 0) {
            return Ok(none);
        }
        if let Some(&index) = self.ours.get(&(T::TABLE, id)) {
            return Ok(T::from_index(index));
        }
        let mismatch = |host: &dyn Vocabulary, fault: &str| {
            let name = String::from_utf8_lossy(host.name(T::TABLE, id));
            Mismatch(format!("this LLVM's {} `{name}` {fault}", T::NOUN))
        };
        let term =
            by_name::<T>(self.host, id).ok_or_else(|| mismatch(self.host, "is not in wavelift's tables"))?;
        if let Some(what) = term.difference(id, self) {
            return Err(mismatch(self.host, &format!("differs from wavelift's in its {what}")));
        }
        self.ours.insert((T::TABLE, id), term.index());
        self.theirs.insert((T::TABLE, term.index()), id);
        Ok(term)
    }

    /// The host's id for one of ours, in the width that the interface has for it.
    pub fn export<T: Term, Id: TryFrom<u32>>(&mut self, term: T) -> Result<Id, Mismatch> {
        let missing = || Mismatch(format!("this LLVM has no {} `{}`", T::NOUN, term.name()));
        let id = match self.theirs.get(&(T::TABLE, term.index())) {
            _ if Some(term) == T::NONE => 0,
            Some(&id) => id,
            None => {
                let id = find(self.host, term).ok_or_else(missing)?;
                self.import::<T>(id)?;
                id
            }
        };
        id.try_into().map_err(|_| missing())
    }

    fn compare_opcodes(&mut self, ours: Opcode, id: u32) -> Option<&'static str> {
        let host = self.host;
        let theirs = host.opcode(id);
        if (theirs.operand_count as usize, theirs.def_count as usize)
            != (ours.operand_count(), ours.def_count())
        {
            return Some("number of operands");
        }
        if !self.are_same(&theirs.implicit_defs, ours.implicit_defs())
            || !self.are_same(&theirs.implicit_uses, ours.implicit_uses())
        {
            return Some("implicit operands");
        }
        let mut effects = EFFECTS.into_iter().zip(0..).filter(|(_, bit)| theirs.effects >> bit & 1 != 0);
        if effects.any(|(effect, _)| !ours.flags().contains(effect)) {
            return Some("effects");
        }
        (0..ours.operand_count()).find_map(|index| {
            let slot = host.slot(id, index as u32);
            // The host gives a tie only at the source.
            let tied_to = ours.tied_to(index).filter(|_| index >= ours.def_count());
            if (slot.tied_to, slot.is_early_clobber)
                != (tied_to.map_or(NONE, |result| result as u32), ours.is_early_clobber(index))
            {
                return Some("operand constraints");
            }
            let class = (slot.class != NONE).then(|| self.import(slot.class)).transpose();
            (class != Ok(self.target.operand_class(ours, index))).then_some("operand classes")
        })
    }

    fn are_same(&mut self, theirs: &[u16], ours: impl Iterator<Item = PhysReg>) -> bool {
        theirs.iter().map(|&reg| self.import(reg)).eq(ours.map(Ok))
    }

    fn compare_classes(&mut self, ours: RegClass, id: u32) -> Option<&'static str> {
        let extent = RawExtent { lanes: ours.lanes().0, bit_offset: 0, bits: ours.bits() };
        (self.host.extent(Table::Classes, id) != extent).then_some("lanes")
    }

    fn compare_sub_regs(&mut self, ours: SubReg, id: u32) -> Option<&'static str> {
        let extent = RawExtent { lanes: ours.lanes().0, bit_offset: ours.bit_offset(), bits: ours.bits() };
        (self.host.extent(Table::SubRegs, id) != extent).then_some("lanes")
    }
}

/// MIR spells all but opcodes in lower case.
fn by_name<T: Term>(host: &dyn Vocabulary, id: u32) -> Option<T> {
    let name = str::from_utf8(host.name(T::TABLE, id)).ok().filter(|name| !name.is_empty())?;
    if T::TABLE == Table::Opcodes { T::named(name) } else { T::named(&name.to_ascii_lowercase()) }
}

/// The host's id of the same name.
fn find<T: Term>(host: &dyn Vocabulary, term: T) -> Option<u32> {
    let is_right = |&id: &u32| by_name(host, id) == Some(term);
    // Where the numbers agree, the host's table need not be read whole.
    Some(term.index() as u32).filter(is_right).or_else(|| {
        HOST_IDS.with_borrow_mut(|tables| {
            let ids = &mut tables[T::TABLE as usize];
            if !ids.get(term.index()).is_some_and(is_right) {
                *ids = vec![NONE; T::COUNT];
                for id in 0..host.count(T::TABLE) {
                    by_name::<T>(host, id).into_iter().for_each(|found| ids[found.index()] = id);
                }
            }
            Some(ids[term.index()]).filter(|&id| id != NONE)
        })
    })
}
