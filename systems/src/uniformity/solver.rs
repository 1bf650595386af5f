//! Starts from all values being scalar, and raises them until nothing changes.
//!
//! An instruction keeps the join of its inputs, so a raised value costs one step for each of its reads, and
//! a value can be raised three times.

use wavelift_components::target::{Bank, Opcode, OpcodeFlags, OpcodeRoles, PhysReg, RegClass, Target};
use wavelift_components::{InstructionId, Instructions, Operand, Reg, RegisterOperand, VirtualReg};

use super::lane_sets::LaneSets;
use super::rules::{Rule, is_mask_operand};
use super::{Definition, Facts, Level, Uniformity};
use crate::uses::{DefUse, Named, Use};

const ANY_SCALAR: Facts = Facts { level: Level::Scalar, is_mixed_mask: true };

struct Solver<'a> {
    instructions: &'a Instructions<'a, 'a>,
    uses: &'a DefUse,
    target: Target,
    rules: Vec<Rule>,
    /// By instruction, the join of its inputs.
    inputs: Vec<Facts>,
    /// Instructions whose results have yet to follow their inputs.
    open: Vec<InstructionId>,
    result: Uniformity,
}

pub fn solve(
    lanes: LaneSets,
    instructions: &Instructions,
    uses: &DefUse,
    target: Target,
    has_helpers: bool,
) -> Uniformity {
    let order = instructions.order();
    let placed = || order.ids().filter(|&id| order.is_placed(id));
    // llc switches lanes on and off for these modes later, so a read may get lanes that the write had not.
    let changes_mode = |opcode: Opcode| {
        opcode.flags().intersects(OpcodeFlags::WQM | OpcodeFlags::LDS_DIRECT)
            || opcode.roles().contains(OpcodeRoles::WHOLE_WAVE)
    };
    // An unknown opcode has every role, but the few that ask for a mode are in the tables.
    let has_modes =
        has_helpers || placed().map(|id| uses.opcode(id)).any(|it| changes_mode(it) && !it.is_unknown());
    let start = |reg| match uses.sole_definition(reg) {
        Some((id, written)) if written.sub.is_none() && !(has_modes && is_per_lane(uses.class(reg))) => {
            Definition { lanes: lanes.at(id), ..Definition::default() }
        }
        _ => Definition { facts: Facts::UNKNOWN, lanes: None },
    };
    let definitions = (0..uses.register_count() as u32).map(VirtualReg).map(start).collect();
    let mut solver = Solver {
        instructions,
        uses,
        target,
        rules: order.ids().map(|id| Rule::of(uses.opcode(id), target)).collect(),
        inputs: vec![Facts::default(); order.count()],
        open: Vec::new(),
        result: Uniformity { lanes, definitions },
    };
    for user in placed() {
        (0..uses.operands(user).len()).for_each(|index| solver.take_in(Use { user, index }));
    }
    solver.open = placed().collect();
    solver.open.reverse();
    while let Some(instruction) = solver.open.pop() {
        solver.hand_on(instruction);
    }
    solver.result
}

/// A `vreg_1` is a lane mask that has yet to get a scalar class.
fn is_boolean(class: RegClass) -> bool {
    class.bank().is_vector() && class.bits() == 1
}

fn is_per_lane(class: RegClass) -> bool {
    class.bank() != Bank::Sgpr && !is_boolean(class)
}

impl Solver<'_> {
    fn raise(&mut self, instruction: InstructionId, input: Facts) {
        let old = self.inputs[instruction.index()];
        if old.join(input) != old {
            self.inputs[instruction.index()] = old.join(input);
            self.open.push(instruction);
        }
    }

    /// Joins an operand, as it is known by now, to its instruction's inputs.
    fn take_in(&mut self, read @ Use { user, index }: Use) {
        if self.rules[user.index()] == Rule::Opaque {
            return;
        }
        let (facts, is_mask) = match self.uses.operand(user, index) {
            Some(Named::Register(operand)) if !operand.is_def() && !operand.is_undef() => {
                self.register_facts(read, operand)
            }
            Some(Named::Other) if self.rules[user.index()] == Rule::Bitwise || self.is_mask_slot(read) => {
                let is_all_or_none =
                    matches!(self.instructions.operand(user, index), Some(Operand::Immediate(-1 | 0)));
                (Facts { is_mixed_mask: !is_all_or_none, ..ANY_SCALAR }, false)
            }
            _ => return,
        };
        let is_lane_bit = is_mask || self.is_mask_slot(read);
        self.raise(user, if is_lane_bit && facts.is_mixed_mask { Facts::UNKNOWN } else { facts });
    }

    fn is_mask_slot(&self, Use { user, index }: Use) -> bool {
        self.rules[user.index()] == Rule::LaneWise
            && is_mask_operand(self.uses.opcode(user), index, self.target)
    }

    /// What a read gives, and whether the register itself makes it a read of each lane's bit.
    fn register_facts(&self, read: Use, operand: RegisterOperand) -> (Facts, bool) {
        match operand.reg {
            Reg::Virtual(reg) => {
                let facts = self.result.facts(reg, self.result.lanes.of_read(self.uses, read));
                let facts = facts.join(if operand.sub.is_none() { Facts::default() } else { ANY_SCALAR });
                let spreads = || self.results(read.user).any(|result| is_per_lane(self.uses.class(result)));
                (facts, is_boolean(self.uses.class(reg)) && spreads())
            }
            // `$scc` is raised by its writer.
            Reg::Physical(PhysReg::SCC) => (Facts::default(), false),
            Reg::Physical(PhysReg::EXEC | PhysReg::EXEC_LO | PhysReg::MODE) if operand.is_implicit() => {
                (Facts::default(), false)
            }
            Reg::Physical(PhysReg::VCC | PhysReg::VCC_LO) if operand.is_implicit() => (ANY_SCALAR, true),
            Reg::Physical(reg) if reg.base_class().is_some_and(|class| class.bank() == Bank::Sgpr) => {
                (ANY_SCALAR, false)
            }
            Reg::Physical(_) => (Facts::UNKNOWN, false),
        }
    }

    fn registers(&self, instruction: InstructionId) -> impl Iterator<Item = RegisterOperand> + use<'_> {
        self.uses.operands(instruction).filter_map(Named::register)
    }

    fn results(&self, instruction: InstructionId) -> impl Iterator<Item = VirtualReg> + use<'_> {
        self.registers(instruction)
            .filter(|operand| operand.is_def())
            .filter_map(|operand| operand.virtual_reg())
    }

    /// Raises an instruction's results to what its inputs give, and their readers in turn.
    fn hand_on(&mut self, instruction: InstructionId) {
        let (uses, rule, inputs) =
            (self.uses, self.rules[instruction.index()], self.inputs[instruction.index()]);
        for written in uses.operands(instruction).filter_map(Named::register).filter(|it| it.is_def()) {
            match written.reg {
                Reg::Virtual(reg) => {
                    let known = &mut self.result.definitions[reg.index()].facts;
                    let new = known.join(result_facts(rule, inputs, uses.class(reg)));
                    if std::mem::replace(known, new) != new {
                        uses.uses(reg).for_each(|read| self.take_in(read));
                    }
                }
                Reg::Physical(PhysReg::SCC) if inputs.level != Level::Scalar => self.hand_on_scc(instruction),
                Reg::Physical(_) => {}
            }
        }
    }

    /// `$scc` is one bit for the wave again once it leaves its block.
    fn hand_on_scc(&mut self, writer: InstructionId) {
        let (order, level) = (self.instructions.order(), self.inputs[writer.index()].level);
        for next in std::iter::successors(order.next(writer), |&id| order.next(id)) {
            let names_scc = |is_def| {
                self.registers(next)
                    .any(|it| it.physical_reg() == Some(PhysReg::SCC) && it.is_def() == is_def)
            };
            let (reads, writes, lanes) = (names_scc(false), names_scc(true), &self.result.lanes);
            if reads {
                let is_uniform = level == Level::Uniform && lanes.includes(lanes.at(writer), lanes.at(next));
                self.raise(
                    next,
                    if is_uniform { Facts { level, is_mixed_mask: false } } else { Facts::UNKNOWN },
                );
            }
            if writes {
                return;
            }
        }
    }
}

fn result_facts(rule: Rule, inputs: Facts, class: RegClass) -> Facts {
    let is_divergent = inputs.level == Level::Divergent;
    let facts = match rule {
        Rule::Opaque if is_per_lane(class) => Facts::UNKNOWN,
        _ if is_per_lane(class) => Facts { level: inputs.level.max(Level::Uniform), is_mixed_mask: true },
        Rule::Opaque => ANY_SCALAR,
        Rule::LaneWise => Facts { level: Level::Scalar, is_mixed_mask: is_divergent },
        Rule::Computed => inputs.join(ANY_SCALAR),
        Rule::Bitwise => Facts { is_mixed_mask: inputs.is_mixed_mask || is_divergent, ..inputs },
    };
    if is_boolean(class) { Facts { level: Level::Scalar, ..facts } } else { facts }
}
