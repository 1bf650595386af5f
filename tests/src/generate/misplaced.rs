//! Work that stands on the wrong side of a branch or a loop, as LLVM's sinking and hoisting leave it.

use super::builder::{Builder, Sort};

impl Builder {
    /// Makes several values, runs up to `count` statements in a branch or a loop, and only then combines them.
    pub fn misplaced_work(&mut self, count: usize, depth: u32) {
        let first = self.values.len();
        for _ in 0..2 + self.random.below(8) {
            match self.random.below(6) {
                0 => self.computation(),
                1 => self.new_variable(),
                2 => self.cheap_value(),
                _ => self.load(),
            }
        }
        let mut waiting = Vec::new();
        // Later statements would read them again, and keep them alive wherever the tree goes.
        for value in self.values.split_off(first) {
            if value.sort == Sort::Vector && value.variable.is_none() && !self.random.one_in(8) {
                waiting.push(value.name);
            } else {
                self.values.push(value);
            }
        }
        if self.random.one_in(4) {
            self.construct(0, 0);
        }
        let (inside, after) = waiting.split_at(if self.random.one_in(3) { waiting.len() / 2 } else { 0 });
        self.construct(count, depth);
        if !inside.is_empty() {
            self.nested_ifs(|this| this.combine(inside));
        }
        self.combine(after);
    }

    /// Folds values into one, by operations of each kind that has rules of its own.
    fn combine(&mut self, terms: &[String]) {
        let mut sum = self.read(Sort::Vector);
        for term in terms {
            sum = match self.random.below(8) {
                0 => {
                    let result = self.temporary("vgpr_32", format!("V_NOT_B32_e32 {sum}, implicit $exec"));
                    let operation =
                        format!("V_FMAC_F32_e32 {term}, {term}, {result}, implicit $mode, implicit $exec");
                    self.emit(format!("{result}:vgpr_32 = nofpexcept {operation}"));
                    result
                }
                1 => {
                    let class = self.class(Sort::Mask);
                    let mut mask =
                        self.temporary(class, format!("V_CMP_LT_U32_e64 {term}, {sum}, implicit $exec"));
                    if self.random.one_in(2) {
                        let other = self.read(Sort::Mask);
                        mask = self.mask_operation("XOR", &mask, &other);
                    }
                    self.temporary(
                        "vgpr_32",
                        format!("V_CNDMASK_B32_e64 0, {sum}, 0, 7, {mask}, implicit $exec"),
                    )
                }
                2 => format!("{}.sub1", self.add_with_carry([term, &sum], [term, &sum])),
                3 => {
                    let variable =
                        self.choose(|value| value.variable.is_some() && value.sort == Sort::Vector);
                    let (name, class) = (variable.name, variable.variable.unwrap_or_default());
                    self.emit(format!(
                        "{name}:{class} = V_XAD_U32_e64 {term}, {sum}, {name}, implicit $exec"
                    ));
                    sum
                }
                _ => self.temporary("vgpr_32", format!("V_ADD_U32_e32 {term}, {sum}, implicit $exec")),
            };
        }
        self.offer(sum, Sort::Vector, None);
    }
}
