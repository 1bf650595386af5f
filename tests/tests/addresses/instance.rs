//! Memory instructions of any opcode, as MIR.

use wavelift::components::target::{Bank, Opcode, OpcodeFlags, OperandName, PhysReg, Target};

/// The first register of each operand that forms an address.
const ADDRESS_REGISTERS: [(OperandName, u32); 6] = {
    use OperandName::*;
    [(Addr, 2), (Vaddr, 2), (Soffset, 1), (Saddr, 2), (Srsrc, 4), (Sbase, 4)]
};

/// An opcode with its immediates.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    pub target: Target,
    pub opcode: Opcode,
    /// `offset`, or `offset0` and `offset1`.
    pub offsets: [i64; 2],
    /// Instances in different slots share no registers but those of the address.
    pub slot: u32,
}

impl Instance {
    pub fn is(&self, flags: OpcodeFlags) -> bool {
        self.opcode.flags().intersects(flags)
    }

    pub fn has(&self, name: OperandName) -> bool {
        self.opcode.operand_index(name).is_some()
    }

    fn names(&self, index: usize, name: OperandName) -> bool {
        self.opcode.operand_index(name) == Some(index)
    }

    /// The physical register of an operand that takes one.
    fn register(&self, index: usize) -> Option<PhysReg> {
        let class = self.target.operand_class(self.opcode, index)?;
        let address = ADDRESS_REGISTERS.iter().find(|&&(name, _)| self.names(index, name));
        let is_result = index < self.opcode.def_count() || self.opcode.tied_to(index).is_some();
        let data = if is_result { 32 } else { 16 + 8 * u32::from(self.names(index, OperandName::Data1)) };
        let first = address.map_or(data + 32 * self.slot, |&(_, first)| first);
        let file = match class.bank() {
            Bank::Sgpr => "sgpr",
            Bank::Agpr => "agpr",
            _ => "vgpr",
        };
        let parts: Vec<_> =
            (first..first + class.bits().div_ceil(32)).map(|number| format!("{file}{number}")).collect();
        PhysReg::named(&(parts.join("_") + if class.bits() == 16 { "_lo16" } else { "" }))
    }

    pub fn registers(&self) -> impl Iterator<Item = PhysReg> {
        (0..self.opcode.operand_count()).filter_map(|index| self.register(index))
    }

    pub fn results(&self) -> impl Iterator<Item = PhysReg> {
        (0..self.opcode.def_count()).filter_map(|index| self.register(index))
    }

    pub fn address_registers(&self) -> Vec<PhysReg> {
        ADDRESS_REGISTERS
            .iter()
            .filter_map(|&(name, _)| self.register(self.opcode.operand_index(name)?))
            .collect()
    }

    /// The instruction, with this sigil before the registers of its address.
    pub fn text(&self, sigil: char) -> String {
        let address = self.address_registers();
        let operand = |index: usize| match self.register(index) {
            Some(reg) if address.contains(&reg) => format!("{sigil}{reg}"),
            Some(reg) if self.opcode.is_early_clobber(index) => format!("early-clobber ${reg}"),
            Some(reg) => format!("${reg}"),
            None if self.names(index, OperandName::Offset1) => self.offsets[1].to_string(),
            None if self.names(index, OperandName::Offset0) || self.names(index, OperandName::Offset) => {
                self.offsets[0].to_string()
            }
            None => u8::from(self.names(index, OperandName::Cpol) && self.is(OpcodeFlags::ATOMIC_RETURN))
                .to_string(),
        };
        let mut operands: Vec<_> = (0..self.opcode.operand_count()).map(operand).collect();
        operands.extend(self.opcode.implicit_uses().map(|reg| format!("implicit ${reg}")));
        let (results, sources) = operands.split_at(self.opcode.def_count());
        let results = results.iter().map(|result| format!("{result} = ")).collect::<String>();
        // The memory operand says as little as it can.
        let manner = [(OpcodeFlags::MAY_LOAD, "load "), (OpcodeFlags::MAY_STORE, "store ")];
        let manner: String =
            manner.iter().filter(|(flag, _)| self.is(*flag)).map(|(_, word)| *word).collect();
        format!("{results}{} {} :: ({manner}unknown-size)", self.opcode, sources.join(", "))
    }
}
