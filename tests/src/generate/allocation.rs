//! Statements that constrain a register allocator, or whose lanes it must take care of.

use wavelift::components::target::{Bank, Feature};

use super::builder::{Builder, Sort};

const FLOAT_STATE: &str = "implicit $mode, implicit $exec";
const SAVES_EXEC: &str = "implicit-def $exec, implicit-def dead $scc, implicit $exec";

impl Builder {
    pub fn constrained_statement(&mut self, depth: u32) {
        match self.random.below(16) {
            0..=2 if self.target.has_agprs() => self.matrix_chain(depth),
            0..=2 if self.target.has(Feature::RealTrue16) => self.halves(),
            3 => self.waterfall_loop(),
            4 if self.random.one_in(3) => self.call(),
            5 | 6 if depth > 0 => self.merged_joins(depth - 1),
            7 if depth > 0 => self.value_for_one_arm(depth - 1),
            8 => self.early_result(),
            9 => self.read_lane(),
            10 => self.assembly(),
            11 | 12 => self.exchange(),
            13 => self.partly_defined_tuple(),
            14 if self.random.one_in(2) => self.negated_mask(depth),
            _ => self.copied_tuple(),
        }
    }

    fn class_in(&self, bank: Bank, dwords: usize) -> &'static str {
        self.target.class_for(bank, 32 * dwords as u32).expect("each file has tuples").name()
    }

    fn gathered(&mut self, dwords: usize) -> String {
        self.tuple(dwords, |this| format!("COPY {}", this.read(Sort::Vector)))
    }

    /// Accumulates in either file, with other work in between.
    fn matrix_chain(&mut self, depth: u32) {
        let in_vgprs = self.target.has_unified_vgprs() && self.random.one_in(2);
        let (bank, form) = if in_vgprs { (Bank::Vgpr, "_vgprcd") } else { (Bank::Agpr, "") };
        let is_wide = self.random.one_in(6);
        let (dwords, shape) = if is_wide { (16, "16X16X1F32_mac") } else { (4, "4X4X1F32") };
        let class = self.class_in(bank, dwords);
        let start = self.gathered(dwords);
        let mut sum = self.temporary(class, format!("COPY {start}"));
        for _ in 0..=self.random.below(3) {
            let [left, right] = [(); 2].map(|()| self.read(Sort::Vector));
            let product =
                format!("V_MFMA_F32_{shape}{form}_e64 {left}, {right}, {sum}, 0, 0, 0, {FLOAT_STATE}");
            if is_wide || self.random.one_in(2) {
                self.emit(format!("{sum}:{class} = {product}"));
            } else {
                sum = self.temporary(class, product);
            }
            let count = self.random.below(3);
            self.statements(count, depth.min(1));
        }
        for _ in 0..3 {
            let part = self.random.below(dwords);
            self.define(Sort::Vector, format!("COPY {sum}.sub{part}"));
        }
    }

    fn halves(&mut self) {
        let half = |this: &mut Self| {
            let (whole, half) = (this.read(Sort::Vector), this.random.pick(&["lo16", "hi16"]));
            let whole = this.temporary("vgpr_32", format!("COPY {whole}"));
            this.temporary("vgpr_16", format!("V_NOT_B16_t16_e64 0, {whole}.{half}, 0, implicit $exec"))
        };
        let (low, high) = (half(self), half(self));
        self.computation();
        let whole = self.register();
        self.emit(format!("undef {whole}.lo16:vgpr_32 = COPY {low}"));
        self.emit(format!("{whole}.hi16:vgpr_32 = V_XOR_B16_t16_e64 0, {low}, 0, {high}, 0, implicit $exec"));
        self.offer(whole, Sort::Vector, None);
    }

    /// As LLVM's optimisation of live ranges leaves one: what only the loop reads is undefined on its back edge.
    fn waterfall_loop(&mut self) {
        let ((exec, width), mask) = (self.wave(), self.class(Sort::Mask));
        let [key, private, shared] = [(); 3].map(|()| self.read(Sort::Vector));
        let key = self.temporary("vgpr_32", format!("V_AND_B32_e32 3, {key}, implicit $exec"));
        let private = self.temporary("vgpr_32", format!("V_NOT_B32_e32 {private}, implicit $exec"));
        let all = self.temporary(mask, format!("S_MOV_{width} {exec}"));
        let (head, body) = (self.new_block(), self.new_block());
        self.start_block(head);
        let first = self.temporary("sreg_32_xm0", format!("V_READFIRSTLANE_B32 {key}, implicit $exec"));
        let same = self.temporary(mask, format!("V_CMP_EQ_U32_e64 {first}, {key}, implicit $exec"));
        let left = self.temporary(mask, format!("S_AND_SAVEEXEC_{width} {same}, {SAVES_EXEC}"));
        self.start_block(body);
        let sum = self.temporary("vgpr_32", format!("V_ADD_U32_e32 {first}, {private}, implicit $exec"));
        let result = match self.random.below(4) {
            0 => self.call_with(&sum),
            1 => self.sum_of_tuple(&sum),
            _ => sum,
        };
        let result = self.temporary("vgpr_32", format!("V_XOR_B32_e32 {shared}, {result}, implicit $exec"));
        for register in [key, private] {
            if !self.random.one_in(4) {
                self.emit(format!("{register}:vgpr_32 = IMPLICIT_DEF"));
            }
        }
        self.emit(format!("{exec} = S_XOR_{width}_term {exec}, {left}, implicit-def dead $scc"));
        self.branch("EXECNZ", head);
        self.emit(format!("{exec} = S_MOV_{width} {all}"));
        self.offer(result, Sort::Vector, None);
    }

    /// Needs some registers for a moment.
    fn sum_of_tuple(&mut self, seed: &str) -> String {
        let tuple =
            self.tuple(8, |this| format!("V_ADD_U32_e32 {}, {seed}, implicit $exec", this.random.below(99)));
        let result = self.register();
        self.emit(format!("INLINEASM &\"; $0 $1\", 0, 10, def {result}:vgpr_32, 9, {tuple}"));
        result
    }

    fn call(&mut self) {
        let argument = self.read(Sort::Vector);
        let result = self.call_with(&argument);
        self.offer(result, Sort::Vector, None);
    }

    fn call_with(&mut self, argument: &str) -> String {
        let mask = if self.target.has_unified_vgprs() { "csr_amdgpu_gfx90ainsts" } else { "csr_amdgpu" };
        let second = self.read(Sort::Vector);
        self.emit(format!("$vgpr0 = COPY {argument}"));
        self.emit(format!("$vgpr1 = COPY {second}"));
        self.emit(format!(
            "dead $sgpr30_sgpr31 = SI_CALL %0, 0, {mask}, implicit $vgpr0, implicit $vgpr1, implicit-def $vgpr0"
        ));
        self.temporary("vgpr_32", "COPY $vgpr0".into())
    }

    /// Starts a divergent branch, and returns the saved `$exec` and the join.
    fn open_branch(&mut self) -> (String, u32) {
        let ((exec, width), join) = (self.wave(), self.new_block());
        let (saved, taken) = self.split_lanes();
        self.emit(format!("{exec} = S_MOV_{width}_term {taken}"));
        self.branch("EXECZ", join);
        (saved, join)
    }

    /// Two nested branches that end together. LLVM drops the inner one's write of `$exec`, but keeps its block.
    fn merged_joins(&mut self, depth: u32) {
        let (saved, outer) = self.open_branch();
        let counts = [(); 2].map(|()| self.random.below(8));
        self.arm(counts[0], depth, true);
        let (_, inner) = self.open_branch();
        self.arm(counts[1], depth, true);
        self.overwrite();
        self.start_block(inner);
        self.emit("S_NOP 0".into());
        self.start_block(outer);
        self.restore_lanes(&saved);
    }

    /// A value that only the second arm reads, and that is therefore undefined after the first.
    fn value_for_one_arm(&mut self, depth: u32) {
        let ((exec, width), flow, join) = (self.wave(), self.new_block(), self.new_block());
        let source = self.read(Sort::Vector);
        let value = self.temporary("vgpr_32", format!("V_NOT_B32_e32 {source}, implicit $exec"));
        let (saved, taken) = self.split_lanes();
        let others = self.mask_operation("XOR", &taken, &saved);
        self.emit(format!("{exec} = S_MOV_{width}_term {taken}"));
        self.branch("EXECZ", flow);
        let count = self.random.below(10);
        self.arm(count, depth, true);
        self.emit(format!("{value}:vgpr_32 = IMPLICIT_DEF"));
        self.start_block(flow);
        let first =
            self.temporary(self.class(Sort::Mask), format!("S_OR_SAVEEXEC_{width} {others}, {SAVES_EXEC}"));
        self.emit(format!("{exec} = S_XOR_{width}_term {exec}, {first}, implicit-def $scc"));
        self.branch("EXECZ", join);
        self.offer(value, Sort::Vector, None);
        self.arm(count / 2, depth, true);
        let offered = self.values.pop().expect("an arm leaves the values as they were");
        self.store_all(vec![offered]);
        self.start_block(join);
        self.restore_lanes(&first);
    }

    /// A mask that is negated by way of a VGPR, and may have changed by then.
    fn negated_mask(&mut self, depth: u32) {
        let ((exec, width), class) = (self.wave(), self.class(Sort::Mask));
        let (vcc, source) = (exec.replace("exec", "vcc"), self.read(Sort::Mask));
        let mask = self.temporary(class, format!("COPY {source}"));
        let bit = self.temporary("vgpr_32", format!("V_CNDMASK_B32_e64 0, 0, 0, 1, {mask}, implicit $exec"));
        let count = self.random.below(6);
        self.statements(count, depth);
        if self.random.one_in(3) {
            self.emit(format!("{mask}:{class} = S_XOR_{width} {mask}, {exec}, implicit-def dead $scc"));
        }
        let negated = self.temporary(class, format!("V_CMP_NE_U32_e64 1, {bit}, implicit $exec"));
        self.emit(format!("{vcc} = S_AND_{width} {exec}, {negated}, implicit-def dead $scc"));
        self.define(Sort::Vector, format!("V_CNDMASK_B32_e64 0, 3, 0, 5, {vcc}, implicit $exec"));
    }

    fn early_result(&mut self) {
        let (pair, single) = (self.gathered(2), self.read(Sort::Vector));
        let (result, class) = (self.register(), self.tuple_class(2));
        self.emit(format!(
            "early-clobber {result}:{class} = V_MQSAD_PK_U16_U8_e64 {pair}, {single}, 0, 0, implicit $exec"
        ));
        self.offer_dwords(&result, 2, Sort::Vector, None);
    }

    /// Reads a lane that may well be switched off, of a value that the kernel's start has written in all.
    fn read_lane(&mut self) {
        let value = self.whole_values[self.random.below(self.whole_values.len())].clone();
        let lane = self.random.below(32);
        let scalar = self.temporary("sreg_32_xm0", format!("V_READLANE_B32 {value}, {lane}"));
        self.offer(scalar, Sort::Scalar, None);
    }

    fn assembly(&mut self) {
        let [tied, input] = [(); 2].map(|()| self.read(Sort::Vector));
        let (tied, early) = (self.temporary("vgpr_32", format!("COPY {tied}")), self.register());
        self.emit(format!(
            "INLINEASM &\"; $0 $1 $3\", 0, 10, def {tied}, 11, def early-clobber {early}:vgpr_32, \
             2147483657, {tied}(tied-def 3), 9, {input}"
        ));
        self.offer(tied, Sort::Vector, None);
        self.offer(early, Sort::Vector, None);
    }

    /// Each of two variables is made from both, so that a copy must keep the first one's old value.
    fn exchange(&mut self) {
        let [left, right] =
            [(); 2].map(|()| self.choose(|value| value.variable.is_some() && value.sort == Sort::Vector));
        let kept = self.temporary("vgpr_32", format!("COPY {}", left.name));
        let [left_class, right_class] = [&left, &right].map(|value| value.variable.unwrap_or_default());
        let (left, right) = (left.name, right.name);
        self.emit(format!("{left}:{left_class} = V_XOR_B32_e32 {right}, {left}, implicit $exec"));
        self.emit(format!("{right}:{right_class} = V_SUB_U32_e32 {kept}, {right}, implicit $exec"));
    }

    /// A tuple with holes, which is copied whole.
    fn partly_defined_tuple(&mut self) {
        let (tuple, class) = (self.register(), self.tuple_class(4));
        let (part, source) = (self.random.below(4), self.read(Sort::Vector));
        self.emit(format!("undef {tuple}.sub{part}:{class} = V_NOT_B32_e32 {source}, implicit $exec"));
        let copy = self.temporary(class, format!("COPY {tuple}"));
        self.offer(format!("{tuple}.sub{part}"), Sort::Vector, None);
        self.offer(format!("{copy}.sub{part}"), Sort::Vector, Some(class));
    }

    /// A tuple that goes through another file, or a part of which is taken out and changed.
    fn copied_tuple(&mut self) {
        let dwords = self.random.pick(&[2, 3, 4, 4, 8]);
        let mut tuple = self.gathered(dwords);
        self.offer(format!("{tuple}.sub0"), Sort::Vector, None);
        if self.target.has_agprs() {
            let bank = self.random.pick(&[Bank::Vgpr, Bank::Agpr, Bank::AnyVector]);
            tuple = self.temporary(self.class_in(bank, dwords), format!("COPY {tuple}"));
            self.computation();
        }
        let (first, class) = (self.random.below(dwords - 1), self.tuple_class(2));
        let part = if dwords == 2 { String::new() } else { format!(".sub{first}_sub{}", first + 1) };
        let pair = self.temporary(class, format!("COPY {tuple}{part}"));
        self.offer_dwords(&pair, 2, Sort::Vector, Some(class));
    }
}
