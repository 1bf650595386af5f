//! Statements that compute.

use super::builder::{Builder, Sort};

const VECTOR_OPERATIONS: [&str; 7] =
    ["ADD_U32", "SUB_U32", "XOR_B32", "OR_B32", "MAX_U32", "MUL_U32_U24", "LSHRREV_B32"];
const SCALAR_OPERATIONS: [&str; 4] = ["ADD_I32", "SUB_I32", "XOR_B32", "LSHR_B32"];
const FLOAT_STATE: &str = "implicit $mode, implicit $exec";

impl Builder {
    /// A value that costs an instruction or two, from constants and values that live long anyway.
    pub fn cheap_value(&mut self) {
        let constant = self.random.below(5000);
        match self.random.below(8) {
            0 | 1 => self.define(Sort::Vector, format!("V_MOV_B32_e32 {constant}, implicit $exec")),
            2 => self.define(Sort::Scalar, format!("S_MOV_B32 {constant}")),
            3 => {
                let scalar = self.read(Sort::Scalar);
                self.define(Sort::Vector, format!("COPY {scalar}"));
            }
            4 => self.constant_tuple(),
            5 => self.load_arguments(),
            6 => self.new_address(),
            _ => {
                let lane = &self.values[0].name;
                let shift = format!("V_LSHLREV_B32_e32 {}, {lane}, implicit $exec", constant % 5);
                let shifted = self.temporary("vgpr_32", shift);
                self.define(Sort::Vector, format!("V_ADD_U32_e32 {constant}, {shifted}, implicit $exec"));
            }
        }
    }

    pub fn computation(&mut self) {
        match self.random.below(20) {
            0..=4 => {
                let operation = self.vector_operation();
                self.define(Sort::Vector, operation);
            }
            5 | 6 => {
                let operation = self.scalar_operation();
                self.define(Sort::Scalar, operation);
            }
            7 | 8 => self.cheap_value(),
            9 => self.new_variable(),
            10..=12 => self.assignment(),
            13 => self.multiply_add(),
            14 => self.compare(),
            15 => self.select(),
            16 => self.wide_sum(),
            17 | 18 => self.through_physical_register(),
            _ => {
                let vector = self.read(Sort::Vector);
                let first =
                    self.temporary("sreg_32_xm0", format!("V_READFIRSTLANE_B32 {vector}, implicit $exec"));
                self.offer(first, Sort::Scalar, None);
            }
        }
    }

    fn vector_operation(&mut self) -> String {
        let (left, right) = (self.any_source(), self.read(Sort::Vector));
        format!("V_{}_e32 {left}, {right}, implicit $exec", self.random.pick(&VECTOR_OPERATIONS))
    }

    fn scalar_operation(&mut self) -> String {
        let left = self.read(Sort::Scalar);
        let right =
            if self.random.one_in(2) { self.read(Sort::Scalar) } else { self.random.below(9).to_string() };
        format!("S_{} {left}, {right}, implicit-def dead $scc", self.random.pick(&SCALAR_OPERATIONS))
    }

    fn operation(&mut self, sort: Sort) -> String {
        if sort == Sort::Vector { self.vector_operation() } else { self.scalar_operation() }
    }

    /// A register that will have several definitions, as a former PHI has.
    pub fn new_variable(&mut self) {
        let sort = self.random.pick(&[Sort::Vector, Sort::Vector, Sort::Scalar]);
        let (class, operation) = (self.class(sort), self.operation(sort));
        let variable = self.temporary(class, operation);
        self.offer(variable, sort, Some(class));
    }

    /// Adds to a variable.
    fn assignment(&mut self) {
        let variable = self.choose(|value| value.variable.is_some());
        let (name, class) = (&variable.name, variable.variable.unwrap_or_default());
        let other = self.read(variable.sort);
        let operation = match variable.sort {
            Sort::Vector => format!("V_ADD_U32_e32 {other}, {name}, implicit $exec"),
            _ => format!("S_ADD_I32 {name}, {other}, implicit-def dead $scc"),
        };
        self.emit(format!("{name}:{class} = {operation}"));
    }

    /// Gives a variable an unrelated value. llc wants a register's values connected, so this is only
    /// for the end of a path that meets another on which the old value lives on.
    pub fn overwrite(&mut self) {
        let variable = self.choose(|value| value.variable.is_some());
        let (name, class) = (&variable.name, variable.variable.unwrap_or_default());
        self.store_all(vec![variable.clone()]);
        let operation = self.operation(variable.sort);
        self.emit(format!("{name}:{class} = {operation}"));
    }

    /// Emits a tuple dword by dword, in any order, and returns its register.
    pub fn tuple(&mut self, dwords: usize, mut operation: impl FnMut(&mut Self) -> String) -> String {
        let (tuple, class, first) = (self.register(), self.tuple_class(dwords), self.random.below(dwords));
        for step in 0..dwords {
            let (flag, operation) = (if step == 0 { "undef " } else { "" }, operation(self));
            self.emit(format!("{flag}{tuple}.sub{}:{class} = {operation}", (first + step) % dwords));
        }
        tuple
    }

    pub fn offer_dwords(&mut self, tuple: &str, dwords: usize, sort: Sort, variable: Option<&'static str>) {
        (0..dwords).for_each(|index| self.offer(format!("{tuple}.sub{index}"), sort, variable));
    }

    fn constant_tuple(&mut self) {
        let dwords = self.random.pick(&[2, 4]);
        let tuple =
            self.tuple(dwords, |this| format!("V_MOV_B32_e32 {}, implicit $exec", this.random.below(99)));
        let variable = self.random.one_in(3).then(|| self.tuple_class(dwords));
        self.offer_dwords(&tuple, dwords, Sort::Vector, variable);
    }

    /// A two-address instruction, with the copy that makes it one.
    fn multiply_add(&mut self) {
        let [addend, left, right] = [(); 3].map(|()| self.read(Sort::Vector));
        let sum = self.temporary("vgpr_32", format!("COPY {addend}"));
        let flag = if self.random.one_in(5) { "" } else { "nofpexcept " };
        self.emit(format!("{sum}:vgpr_32 = {flag}V_FMAC_F32_e32 {left}, {right}, {sum}, {FLOAT_STATE}"));
        self.offer(sum, Sort::Vector, None);
    }

    pub fn compare(&mut self) {
        let (left, right) = (self.read(Sort::Vector), self.read(Sort::Vector));
        let relation = self.random.pick(&["LT_U32", "GE_I32"]);
        self.define(Sort::Mask, format!("V_CMP_{relation}_e64 {left}, {right}, implicit $exec"));
    }

    fn select(&mut self) {
        let (left, right, mask) = (self.read(Sort::Vector), self.read(Sort::Vector), self.read(Sort::Mask));
        self.define(Sort::Vector, format!("V_CNDMASK_B32_e64 0, {left}, 0, {right}, {mask}, implicit $exec"));
    }

    /// Emits the 64-bit sum of two pairs of dwords, and returns its register.
    pub fn add_with_carry(&mut self, low: [&str; 2], high: [&str; 2]) -> String {
        let [sum, carry, unused] = [(); 3].map(|()| self.register());
        let (class, mask, low, high) =
            (self.tuple_class(2), self.class(Sort::Mask), low.join(", "), high.join(", "));
        self.emit(format!(
            "undef {sum}.sub0:{class}, {carry}:{mask} = V_ADD_CO_U32_e64 {low}, 0, implicit $exec"
        ));
        self.emit(format!(
            "{sum}.sub1:{class}, dead {unused}:{mask} = V_ADDC_U32_e64 {high}, {carry}, 0, implicit $exec"
        ));
        sum
    }

    fn wide_sum(&mut self) {
        let (scalar, low, high) = (self.read(Sort::Scalar), self.read(Sort::Vector), self.read(Sort::Vector));
        let sum = self.add_with_carry([&scalar, &low], ["0", &high]);
        self.offer_dwords(&sum, 2, Sort::Vector, None);
    }

    /// Passes a value through `$scc`, `$vcc` or `$m0`, with other work in between.
    fn through_physical_register(&mut self) {
        let [scalar, other] = [(); 2].map(|()| self.read(Sort::Scalar));
        let [left, right] = [(); 2].map(|()| self.read(Sort::Vector));
        let killed = self.random.pick(&["", "killed "]);
        let (write, sort, read) = match self.random.below(3) {
            0 => (
                format!("S_CMP_LT_U32 {scalar}, {other}, implicit-def $scc"),
                Sort::Scalar,
                format!("S_CSELECT_B32 {scalar}, 7, implicit {killed}$scc"),
            ),
            1 => (
                format!("V_CMP_GT_U32_e32 {scalar}, {left}, implicit-def $vcc, implicit $exec"),
                Sort::Vector,
                format!("V_CNDMASK_B32_e32 {left}, {right}, implicit {killed}$vcc, implicit $exec"),
            ),
            _ => (
                format!("$m0 = S_XOR_B32 {scalar}, {other}, implicit-def dead $scc"),
                Sort::Scalar,
                "COPY $m0".into(),
            ),
        };
        self.emit(write);
        self.define(Sort::Vector, format!("V_XOR_B32_e32 {left}, {right}, implicit $exec"));
        self.define(sort, read);
    }

    /// Changes the rounding of what follows.
    pub fn set_mode(&mut self) {
        let rounding = self.random.below(4);
        self.emit(format!("S_SETREG_IMM32_B32_mode {rounding}, 2049, implicit-def $mode, implicit $mode"));
    }
}
