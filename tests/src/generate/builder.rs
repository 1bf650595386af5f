//! The text so far, and the values that the next instruction may read.

use std::fmt::Write;

use wavelift::components::target::{Bank, Target};

use super::Recipe;
use super::memory::Address;

/// SplitMix64. A seed must give the same kernel whatever the version of any library.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % bound as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Vector,
    Scalar,
    /// One bit for each lane.
    Mask,
}

/// A dword or a lane mask that is defined in every active lane.
#[derive(Clone)]
pub struct Value {
    /// As an operand: `%7` or `%7.sub1`.
    pub name: String,
    pub sort: Sort,
    /// Its register's class, if later statements may write it again.
    pub variable: Option<&'static str>,
    pub is_read: bool,
}

pub struct Builder {
    pub random: Random,
    /// Apart from `random`, so that debug values change nothing else.
    debug_random: Option<Random>,
    pub target: Target,
    pub body: String,
    /// Lines of the IR function, which define the pointers that memory operands name.
    pub pointers: Vec<String>,
    pub values: Vec<Value>,
    pub addresses: Vec<Address>,
    /// The scalar base of each buffer in global memory, and a descriptor.
    pub bases: Vec<String>,
    pub descriptor: String,
    pub is_divergent: bool,
    pub has_constraints: bool,
    /// Vector values that were written once, with all lanes on.
    pub whole_values: Vec<String>,
    pub has_misplaced_work: bool,
    pub registers: u32,
    blocks: u32,
}

impl Builder {
    pub fn new(recipe: &Recipe) -> Self {
        Self {
            random: Random(recipe.seed),
            debug_random: recipe.has_debug_values.then_some(Random(recipe.seed.rotate_left(32))),
            target: recipe.target(),
            body: String::new(),
            pointers: Vec::new(),
            values: Vec::new(),
            addresses: Vec::new(),
            bases: Vec::new(),
            descriptor: String::new(),
            is_divergent: false,
            has_constraints: recipe.has_constraints,
            whole_values: Vec::new(),
            has_misplaced_work: recipe.has_misplaced_work,
            registers: 0,
            blocks: 0,
        }
    }

    pub fn emit(&mut self, instruction: String) {
        writeln!(self.body, "    {instruction}").expect("a string can be written");
    }

    pub fn register(&mut self) -> String {
        self.registers += 1;
        format!("%{}", self.registers - 1)
    }

    /// Emits `operation` with a new register as its result, which is not offered to later statements.
    pub fn temporary(&mut self, class: &str, operation: String) -> String {
        let result = self.register();
        self.emit(format!("{result}:{class} = {operation}"));
        result
    }

    /// Emits `operation` with a new value as its result.
    pub fn define(&mut self, sort: Sort, operation: String) {
        let result = self.temporary(self.class(sort), operation);
        self.offer(result, sort, None);
    }

    pub fn offer(&mut self, name: String, sort: Sort, variable: Option<&'static str>) {
        self.values.push(Value { name, sort, variable, is_read: false });
        let Some(random) = &mut self.debug_random else { return };
        // Some name a value whose last real read is past.
        let index = if random.one_in(3) { random.below(self.values.len()) } else { self.values.len() - 1 };
        if random.one_in(2) {
            let name = &self.values[index].name;
            self.emit(format!("DBG_VALUE {name}, $noreg, !24, !DIExpression(), debug-location !25"));
        }
    }

    pub fn class(&self, sort: Sort) -> &'static str {
        match (sort, self.target.wave_size()) {
            (Sort::Vector, _) => "vgpr_32",
            (Sort::Scalar, _) => "sreg_32",
            (Sort::Mask, 32) => "sreg_32_xm0_xexec",
            (Sort::Mask, _) => "sreg_64_xexec",
        }
    }

    pub fn tuple_class(&self, dwords: usize) -> &'static str {
        self.target.class_for(Bank::Vgpr, 32 * dwords as u32).expect("there are tuples of VGPRs").name()
    }

    /// A value that `is_wanted`, more often a recent one than not.
    pub fn choose(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let count = self.values.len();
        let back =
            if self.random.one_in(3) { self.random.below(count) } else { self.random.below(count.min(8)) };
        let mut candidates = (0..count - back).rev().chain(count - back..count);
        let index = candidates
            .find(|&index| is_wanted(&self.values[index]))
            .expect("the kernel begins with each sort");
        self.values[index].is_read = true;
        self.values[index].clone()
    }

    pub fn read(&mut self, sort: Sort) -> String {
        self.choose(|value| value.sort == sort).name
    }

    /// What the first source of a vector instruction may be.
    pub fn any_source(&mut self) -> String {
        match self.random.below(4) {
            0 => self.random.below(2000).to_string(),
            1 => self.read(Sort::Scalar),
            _ => self.read(Sort::Vector),
        }
    }

    pub fn everything(&mut self) -> Vec<Value> {
        self.values.iter_mut().for_each(|value| value.is_read = true);
        self.values.clone()
    }

    pub fn new_block(&mut self) -> u32 {
        self.blocks += 1;
        self.blocks
    }

    pub fn start_block(&mut self, block: u32) {
        writeln!(self.body, "\n  bb.{block}:").expect("a string can be written");
    }
}
