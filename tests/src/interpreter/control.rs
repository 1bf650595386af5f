//! Runs blocks: branches, the pseudos of divergent control flow, and PHIs.
//!
//! All of it follows what LLVM later lowers it to. A vector PHI is a copy at the end of each
//! predecessor, for the lanes active there, so each lane gets the value from its own path. A scalar
//! PHI takes the value from the wave's path. `SI_ELSE` and `SI_END_CF` bring the waiting lanes back
//! at the start of their block.

use wavelift::components::target::OpcodeFlags;
use wavelift::components::{BlockId, ReadFunction};
use wavelift::mir::print_instruction;

use super::program::{Action, DecodedBlock, Decoding, Step};
use super::registers::{Kind, Place, Source};
use super::wave::{Poisoned, Wave};
use super::{End, Event, Inputs, Program, Run, Word};

pub enum Control {
    Jump(BlockId),
    /// Taken if whether the condition has a bit set is `when`.
    Branch {
        condition: Source,
        when: bool,
        target: BlockId,
    },
    BranchOnExec {
        when: bool,
        target: BlockId,
    },
    If {
        saved: Place,
        condition: Source,
        target: BlockId,
    },
    Else {
        saved: Place,
        waiting: Source,
        target: BlockId,
    },
    Break {
        result: Place,
        condition: Source,
        earlier: Source,
    },
    Loop {
        finished: Source,
        target: BlockId,
    },
    End {
        waiting: Source,
    },
    /// The `S_*_SAVEEXEC` family, with the new mask as a function of the source and the old one.
    SaveExec {
        results: Vec<Place>,
        source: Source,
        combine: fn(u64, u64) -> u64,
    },
}

impl Control {
    pub fn decode(it: &Decoding) -> Option<Self> {
        let target = it.operands.iter().find_map(|operand| operand.block());
        let (result, first) = (it.results.first().cloned(), it.source(0));
        let branch = |when| Some(Self::Branch { condition: it.source(1)?, when, target: target? });
        Some(match it.name {
            "S_BRANCH" => Self::Jump(target?),
            "S_CBRANCH_SCC1" | "S_CBRANCH_VCCNZ" => branch(true)?,
            "S_CBRANCH_SCC0" | "S_CBRANCH_VCCZ" => branch(false)?,
            "S_CBRANCH_EXECZ" => Self::BranchOnExec { when: false, target: target? },
            "S_CBRANCH_EXECNZ" | "SI_WATERFALL_LOOP" => Self::BranchOnExec { when: true, target: target? },
            "SI_IF" => Self::If { saved: result?, condition: first?, target: target? },
            "SI_ELSE" => Self::Else { saved: result?, waiting: first?, target: target? },
            "SI_IF_BREAK" => Self::Break { result: result?, condition: first?, earlier: it.source(1)? },
            "SI_LOOP" => Self::Loop { finished: first?, target: target? },
            "SI_END_CF" => Self::End { waiting: first? },
            name => {
                let combine: fn(u64, u64) -> u64 = match name.split_once("_SAVEEXEC_")?.0 {
                    "S_AND" => |source, exec| source & exec,
                    "S_OR" => |source, exec| source | exec,
                    "S_XOR" => |source, exec| source ^ exec,
                    "S_ANDN2" => |source, exec| source & !exec,
                    "S_ANDN1" => |source, exec| !source & exec,
                    _ => return None,
                };
                Self::SaveExec { results: it.results.clone(), source: first?, combine }
            }
        })
    }
}

/// Where control goes from a block.
enum Exit {
    To(BlockId),
    Return,
}

struct Runner<'a> {
    wave: Wave<'a>,
    reached: Vec<bool>,
    visits: Vec<u32>,
    /// The lanes that entered the current block, before an `SI_ELSE` added the others.
    arrived: u64,
}

impl Program<'_> {
    /// Runs the function.
    pub fn run(&self, inputs: &Inputs) -> Run {
        let (reached, visits) = (vec![false; self.instruction_count], vec![0; self.blocks.len()]);
        let mut runner = Runner { wave: Wave::new(self, inputs), reached, visits, arrived: 0 };
        let (mut next, mut steps, mut blocks) = (self.world.blocks().first().copied(), 0, 0);
        let end = loop {
            let Some(block) = next else { break End::Returned };
            if steps >= inputs.step_limit || blocks >= inputs.block_limit {
                break End::Limit;
            }
            steps += self.blocks[block.index()].steps.len().max(1) as u64;
            blocks += 1;
            next = match runner.run_block(block) {
                Ok(Exit::To(next)) => Some(next),
                Ok(Exit::Return) => None,
                Err(step) => break End::Poison(print_instruction(self.world, step.entity)),
            };
        };
        let Runner { mut wave, reached, .. } = runner;
        wave.memory.publish(u64::MAX, &mut wave.trace);
        Run { trace: wave.trace, end, reached, blocks }
    }
}

impl<'a> Runner<'a> {
    fn run_block(&mut self, id: BlockId) -> Result<Exit, &'a Step> {
        let program = self.wave.program;
        let block = &program.blocks[id.index()];
        self.visits[id.index()] += 1;
        self.enter(block)?;
        let flags = |step: &Step| program.world.opcode(step.entity).flags();
        let terminators = block.steps.iter().position(|step| flags(step).contains(OpcodeFlags::TERMINATOR));
        let mut next = block.next;
        for (index, step) in block.steps.iter().enumerate() {
            if Some(index) == terminators {
                self.feed_phis(id, true);
            }
            self.reached[block.start + index] |= self.wave.exec() != 0;
            if let Some(target) = self.run_step(block, index).map_err(|Poisoned| step)? {
                // What is left are the branches for the other way.
                next = Some(target);
                break;
            }
            if flags(step).contains(OpcodeFlags::RETURN) {
                return Ok(Exit::Return);
            }
        }
        if terminators.is_none() {
            self.feed_phis(id, true);
        }
        self.feed_phis(id, false);
        Ok(next.map_or(Exit::Return, Exit::To))
    }

    fn enter(&mut self, block: &'a DecodedBlock) -> Result<(), &'a Step> {
        let take_phis = |wave: &mut Wave, is_per_lane| {
            for phi in block.phis.iter().filter(|phi| phi.result.is_per_lane() == is_per_lane) {
                wave.copy(&phi.result, &Source::Register(phi.incoming.clone()));
            }
        };
        take_phis(&mut self.wave, false);
        self.arrived = self.wave.exec();
        for (index, step) in block.steps.iter().enumerate() {
            if let Action::Control(Control::Else { waiting, .. } | Control::End { waiting }) = &step.action
                && !self.is_computed_by(&block.steps[block.phis.len().min(index)..index], step)
            {
                let all = self.rejoin(waiting).map_err(|Poisoned| step)?;
                if matches!(step.action, Action::Control(Control::End { .. })) {
                    self.arrived = all;
                }
            }
        }
        take_phis(&mut self.wave, true);
        Ok(())
    }

    /// Whether one of `steps` writes a virtual register that `reader` reads.
    fn is_computed_by(&self, steps: &[Step], reader: &Step) -> bool {
        let world = self.wave.program.world;
        let registers = |step: &Step, is_def| {
            let operands = world.operands(step.entity).filter_map(|operand| operand.register());
            operands
                .filter(move |operand| operand.is_def() == is_def)
                .filter_map(|operand| operand.virtual_reg())
        };
        registers(reader, false)
            .any(|read| steps.iter().any(|step| registers(step, true).any(|reg| reg == read)))
    }

    fn feed_phis(&mut self, from: BlockId, is_per_lane: bool) {
        let program = self.wave.program;
        for successor in program.world.successors(from) {
            let phis = &program.blocks[successor.block.index()].phis;
            for phi in phis.iter().filter(|phi| phi.result.is_per_lane() == is_per_lane) {
                let input = phi.inputs.iter().find(|(_, block)| *block == from).map(|(source, _)| source);
                self.wave.copy(&phi.incoming, input.unwrap_or(&Source::Undefined { bits: 32 }));
            }
        }
    }

    /// Returns the target of a branch that is taken.
    fn run_step(&mut self, block: &DecodedBlock, index: usize) -> Result<Option<BlockId>, Poisoned> {
        match &block.steps[index].action {
            Action::Nothing => {}
            Action::Move(action) => action.run(&mut self.wave),
            Action::Compute(action) => action.run(&mut self.wave),
            Action::Access(action) => action.run(&mut self.wave)?,
            Action::Hashed(action) => action.run(&mut self.wave)?,
            Action::Control(action) => {
                let jump = |step: &Step| match step.action {
                    Action::Control(Control::Jump(target)) => Some(target),
                    _ => None,
                };
                return self.run_control(action, block.steps.last().and_then(jump).or(block.next));
            }
        }
        self.wave.observe(self.wave.exec_word()).map(|_| None)
    }

    fn run_control(
        &mut self,
        control: &Control,
        otherwise: Option<BlockId>,
    ) -> Result<Option<BlockId>, Poisoned> {
        let exec = self.wave.exec();
        let (is_taken, target) = match control {
            Control::Jump(target) => (true, target),
            Control::Branch { condition, when, target } => {
                (self.decide(condition, *when, *target, otherwise)?, target)
            }
            Control::BranchOnExec { when, target } => ((exec != 0) == *when, target),
            Control::If { saved, condition, target } => {
                let chosen = self.wave.observe(self.wave.read_mask(condition).and(exec))?;
                self.wave.write_all(saved, Word::of(exec & !chosen));
                (self.set_exec(chosen) == 0, target)
            }
            Control::Else { saved, waiting, target } => {
                let all = self.rejoin(waiting)?;
                self.wave.write_all(saved, Word::of(self.arrived));
                (self.set_exec(all & !self.arrived) == 0, target)
            }
            Control::Loop { finished, target } => {
                let finished = self.wave.observe(self.wave.read_mask(finished).and(exec))?;
                (self.set_exec(exec & !finished) != 0, target)
            }
            Control::Break { result, condition, earlier } => {
                let finished = self.wave.read_mask(condition).and(exec).or(self.wave.read_mask(earlier));
                self.wave.write_all(result, finished);
                return Ok(None);
            }
            Control::End { waiting } => return self.rejoin(waiting).map(|_| None),
            Control::SaveExec { results, source, combine } => {
                return self.save_exec(results, source, *combine).map(|()| None);
            }
        };
        Ok(is_taken.then_some(*target))
    }

    fn decide(
        &mut self,
        condition: &Source,
        when: bool,
        target: BlockId,
        otherwise: Option<BlockId>,
    ) -> Result<bool, Poisoned> {
        let condition = self.wave.read_bits(condition, condition.bits(), 0).any();
        let is_taken = (self.wave.observe(condition)? != 0) == when;
        let Some(otherwise) = otherwise.filter(|_| self.wave.inputs.explores) else { return Ok(is_taken) };
        self.wave.record_for_wave(Event::Effect { name: "branch", inputs: vec![condition] });
        let [there, here] = [target, otherwise].map(|block| u64::from(self.visits[block.index()]));
        // The coin ignores the condition, so that a branch that the inputs fix still goes both ways.
        let coin = super::word::mix(self.wave.inputs.seed, u64::from(target.0) << 32 | here) & 1 != 0;
        Ok(if there == here { coin } else { there < here })
    }

    fn save_exec(
        &mut self,
        results: &[Place],
        source: &Source,
        combine: fn(u64, u64) -> u64,
    ) -> Result<(), Poisoned> {
        let (source, exec) = (self.wave.read_mask(source), self.wave.exec());
        let value = combine(source.value, exec);
        let new = self.wave.observe(Word::new(value, value ^ combine(source.value | source.poison, exec)))?;
        self.wave.write_all(&results[0], Word::of(exec));
        for condition in results.iter().filter(|result| result.kind == Kind::Condition) {
            self.wave.write_all(condition, Word::of(new).any());
        }
        self.set_exec(new);
        Ok(())
    }

    fn rejoin(&mut self, waiting: &Source) -> Result<u64, Poisoned> {
        let all = self.wave.observe(self.wave.read_mask(waiting).or(self.wave.exec_word()))?;
        Ok(self.set_exec(all))
    }

    fn set_exec(&mut self, lanes: u64) -> u64 {
        self.wave.write_all(&self.wave.program.exec, Word::of(lanes));
        lanes
    }
}
