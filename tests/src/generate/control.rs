//! Branches and loops, uniform and divergent, as LLVM's lowering of control flow leaves them.

use super::builder::{Builder, Sort};

impl Builder {
    /// Emits `count` statements, in branches and loops up to `depth` deep.
    pub fn statements(&mut self, mut count: usize, depth: u32) {
        while count > 0 {
            count -= 1;
            match self.random.below(40) {
                0..=3 if depth > 0 => {
                    let inner = self.random.below(count.min(12 * depth as usize) + 1);
                    count -= inner;
                    self.construct(inner, depth - 1);
                }
                4 => self.barrier(),
                5..=8 if depth > 0 && self.has_misplaced_work => {
                    let inner = self.random.below(count.min(4 * depth as usize) + 1);
                    count -= inner;
                    self.misplaced_work(inner, depth - 1);
                }
                5..=15 => self.access(),
                16..=23 if self.has_constraints => self.constrained_statement(depth),
                _ => self.computation(),
            }
        }
    }

    pub fn construct(&mut self, count: usize, depth: u32) {
        match self.random.below(5) {
            0 => self.uniform_branch(count, depth),
            1 => self.divergent_if(count, depth),
            2 => self.divergent_if_else(count, depth),
            3 => self.uniform_loop(count, depth),
            _ => self.divergent_loop(count, depth),
        }
    }

    /// Statements whose values are not defined on every path to what follows.
    pub fn arm(&mut self, count: usize, depth: u32, is_divergent: bool) {
        let (values, addresses, was_divergent) = (self.values.len(), self.addresses.len(), self.is_divergent);
        self.is_divergent |= is_divergent;
        self.statements(count, depth);
        self.store_unread(values);
        self.values.truncate(values);
        self.addresses.truncate(addresses);
        self.is_divergent = was_divergent;
    }

    /// Ends the block with a branch to `taken`, and starts the block that it falls into.
    pub fn branch(&mut self, condition: &str, taken: u32) {
        let next = self.new_block();
        let register = if condition.starts_with("SCC") { "$scc" } else { "$exec" };
        self.emit(format!("S_CBRANCH_{condition} %bb.{taken}, implicit {register}"));
        self.emit(format!("S_BRANCH %bb.{next}"));
        self.start_block(next);
    }

    /// `$exec`, and the ending of scalar opcodes that are as wide as it is.
    pub fn wave(&self) -> (&'static str, &'static str) {
        if self.target.wave_size() == 32 { ("$exec_lo", "B32") } else { ("$exec", "B64") }
    }

    pub fn mask_operation(&mut self, operation: &str, left: &str, right: &str) -> String {
        let text = format!("S_{operation}_{} {left}, {right}, implicit-def dead $scc", self.wave().1);
        self.temporary(self.class(Sort::Mask), text)
    }

    fn uniform_branch(&mut self, count: usize, depth: u32) {
        let (otherwise, join, scalar) = (self.new_block(), self.new_block(), self.read(Sort::Scalar));
        let bit = self.random.below(4);
        self.emit(format!("S_BITCMP1_B32 {scalar}, {bit}, implicit-def $scc"));
        self.branch("SCC1", otherwise);
        self.arm(count - count / 3, depth, false);
        self.overwrite();
        self.emit(format!("S_BRANCH %bb.{join}"));
        self.start_block(otherwise);
        self.arm(count / 3, depth, false);
        self.start_block(join);
    }

    /// Saves `$exec`, and returns it with the lanes that take the branch.
    pub fn split_lanes(&mut self) -> (String, String) {
        let (exec, condition) = (self.wave().0, self.read(Sort::Mask));
        let saved = self.temporary(self.class(Sort::Mask), format!("COPY {exec}, implicit-def {exec}"));
        let taken = self.mask_operation("AND", &saved, &condition);
        (saved, taken)
    }

    pub fn restore_lanes(&mut self, saved: &str) {
        let (exec, width) = self.wave();
        self.emit(format!("{exec} = S_OR_{width} {exec}, {saved}, implicit-def $scc"));
    }

    fn divergent_if(&mut self, count: usize, depth: u32) {
        let ((exec, width), join) = (self.wave(), self.new_block());
        let (saved, taken) = self.split_lanes();
        self.emit(format!("{exec} = S_MOV_{width}_term {taken}"));
        self.branch("EXECZ", join);
        self.arm(count, depth, true);
        self.start_block(join);
        self.restore_lanes(&saved);
    }

    /// Runs `body` in up to three ifs that end together. LLVM then restores only the outermost's lanes.
    pub fn nested_ifs(&mut self, body: impl FnOnce(&mut Self)) {
        let ((exec, width), values, mut open) = (self.wave(), self.values.len(), Vec::new());
        for _ in 0..1 + self.random.below(3) {
            let (join, (saved, taken)) = (self.new_block(), self.split_lanes());
            self.emit(format!("{exec} = S_MOV_{width}_term {taken}"));
            self.branch("EXECZ", join);
            open.push((join, saved));
        }
        body(self);
        self.store_unread(values);
        self.values.truncate(values);
        open.iter().rev().for_each(|&(join, _)| self.start_block(join));
        self.restore_lanes(&open[0].1);
    }

    fn divergent_if_else(&mut self, count: usize, depth: u32) {
        let ((exec, width), flow, join) = (self.wave(), self.new_block(), self.new_block());
        let (saved, taken) = self.split_lanes();
        let others = self.mask_operation("XOR", &taken, &saved);
        self.emit(format!("{exec} = S_MOV_{width}_term {taken}"));
        self.branch("EXECZ", flow);
        self.arm(count / 2, depth, true);
        self.overwrite();
        self.start_block(flow);
        let swap =
            format!("S_OR_SAVEEXEC_{width} {others}, implicit-def $exec, implicit-def $scc, implicit $exec");
        let first = self.temporary(self.class(Sort::Mask), swap);
        let done = self.mask_operation("AND", exec, &first);
        self.emit(format!("{exec} = S_XOR_{width}_term {exec}, {done}, implicit-def $scc"));
        self.branch("EXECZ", join);
        self.arm(count - count / 2, depth, true);
        self.overwrite();
        self.start_block(join);
        self.restore_lanes(&done);
    }

    /// Emits a loop up to its test, and returns its header and its counter, which has just been raised.
    fn loop_body(&mut self, count: usize, depth: u32) -> (u32, String) {
        let (header, counter) = (self.new_block(), self.temporary("sreg_32", "S_MOV_B32 0".into()));
        let step = format!("{counter}:sreg_32 = S_ADD_I32 {counter}, 1, implicit-def dead $scc");
        let early = self.random.below(count + 1);
        self.start_block(header);
        self.offer(counter.clone(), Sort::Scalar, None);
        self.statements(early, depth);
        self.emit(step);
        self.statements(count - early, depth);
        (header, counter)
    }

    fn uniform_loop(&mut self, count: usize, depth: u32) {
        let (header, counter) = self.loop_body(count, depth);
        let rounds = 2 + self.random.below(2);
        self.emit(format!("S_CMP_LT_U32 {counter}, {rounds}, implicit-def $scc"));
        self.branch("SCC1", header);
    }

    /// Each lane goes round one to three times.
    fn divergent_loop(&mut self, count: usize, depth: u32) {
        let ((exec, width), class, lane) = (self.wave(), self.class(Sort::Mask), self.values[0].name.clone());
        let rounds = self.random.below(4);
        let rounds = self.temporary("vgpr_32", format!("V_BFE_U32_e64 {lane}, {rounds}, 2, implicit $exec"));
        let done = self.temporary(class, format!("S_MOV_{width} 0"));
        let (values, was_divergent) = (self.values.len(), std::mem::replace(&mut self.is_divergent, true));
        let (header, counter) = self.loop_body(count, depth);
        // A lane mask holds nothing for the lanes that have left.
        let (masks, others) =
            self.values.split_off(values).into_iter().partition(|value| value.sort == Sort::Mask);
        self.values.extend::<Vec<_>>(others);
        self.store_all(masks);
        let leaving = self.temporary(class, format!("V_CMP_GE_U32_e64 {counter}, {rounds}, implicit $exec"));
        self.emit(format!("{done}:{class} = S_OR_{width} {leaving}, {done}, implicit-def $scc"));
        self.emit(format!("{exec} = S_ANDN2_{width}_term {exec}, {done}, implicit-def $scc"));
        self.branch("EXECNZ", header);
        self.restore_lanes(&done);
        self.is_divergent = was_divergent;
    }

    fn barrier(&mut self) {
        match self.random.below(8) {
            0 | 1 if !self.is_divergent && self.target.generation() < 12 => self.emit("S_BARRIER".into()),
            2 => self.emit("SCHED_BARRIER 0".into()),
            3 => self.emit("S_SETPRIO 1".into()),
            4 => self.emit("INLINEASM &\"\", 1".into()),
            5 if !self.is_divergent => self.set_mode(),
            _ => self.emit("ATOMIC_FENCE 6, 1".into()),
        }
    }
}
