//! A plan of moves, and carrying it out.

use ahash::AHashMap;
use bevy_ecs::prelude::*;
use wavelift_components::target::PhysReg;
use wavelift_components::{BlockId, InstructionId, Pressure, ReadFunction, RegisterOperand};

use super::cuts::cut_borders;
use super::dependences::Dependences;
use super::freedom::Freedom;
use super::select::needed_moves;
use super::slots::{SlotId, Slots};
use super::{MotionLog, Move};
use crate::analysis::refresh;
use crate::checkpoint::put_resource;
use crate::edit::Editor;
use crate::placement::LinearCode;
use crate::points::Position;
use crate::uses::Named;

struct Placement {
    instruction: InstructionId,
    /// It goes before this, or else to the end of its block.
    next: Option<InstructionId>,
    record: Move,
}

/// Moves that lower a function's pressure towards a limit.
#[derive(Default)]
#[must_use = "a plan does nothing until it is applied"]
pub struct Plan {
    /// In the order in which the instructions stand.
    placements: Vec<Placement>,
    /// Operands of debug instructions that a write of their register passes.
    passed_debug_reads: Vec<(InstructionId, usize)>,
}

impl Plan {
    /// The plan for the function in `world`, whose analyses are fresh.
    pub fn new(world: &World, limit: Pressure) -> Self {
        let linear = LinearCode::of(world);
        if linear.map.count() < 2 || linear.has_whole_wave_code || !linear.allows_placement() {
            return Self::default();
        }
        let slots = Slots::of(&linear, &linear.pressures());
        let borders = (0..slots.count().saturating_sub(1)).map(SlotId::new);
        let tight: Vec<_> = borders.filter(|&border| !slots.pressure_around(border).fits(limit)).collect();
        if tight.is_empty() {
            return Self::default();
        }
        let dependences = Dependences::of(&linear);
        let mut freedom = Freedom::of(&linear, &slots, &dependences);
        cut_borders(&mut freedom, &tight, limit);
        Self::of_moves(&freedom, &needed_moves(&freedom, limit))
    }

    /// What moves up goes to the end of its site, and what moves down to the start.
    fn of_moves(Freedom { linear, slots, spans, .. }: &Freedom, moves: &[Position]) -> Self {
        let (mut plan, mut first_staying) = (Self::default(), AHashMap::new());
        let mut passed = AHashMap::new();
        for &position in moves {
            let (span, node) = (spans[position as usize], linear.node(position));
            let (site, is_up) = (&slots[span.choice()], span.choice() < span.home);
            let stays = |position: &Position| moves.binary_search(position).is_err();
            let start = || site.positions.clone().find(stays).unwrap_or(site.positions.end);
            let next = if is_up {
                site.positions.end
            } else {
                *first_staying.entry(span.choice()).or_insert_with(start)
            };
            let (from, to) = (slots[span.home].block, site.block);
            plan.placements.push(Placement {
                instruction: node.id,
                next: linear.positions_of_block(to).contains(&next).then(|| linear.node(next).id),
                record: Move { instruction: linear.world.position(node.entity), from, to, is_up },
            });
            let defs =
                linear.uses.operands(node.id).filter_map(Named::register).filter(RegisterOperand::is_def);
            for reg in defs.filter_map(|def| def.virtual_reg()) {
                // Moving a register's only write up leaves each variable its value.
                if !is_up || linear.uses.sole_definition(reg).is_none() {
                    let (first, last) = passed.entry(reg).or_insert((position, position));
                    (*first, *last) = (next.min(*first), next.max(position).max(*last));
                }
            }
        }
        for (reg, (first, last)) in passed {
            let debug_reads = linear.uses.reads(reg).filter(|read| linear.uses.is_debug(read.instruction));
            let passed =
                debug_reads.filter(|read| (first..=last).contains(&linear.position_after(read.instruction)));
            plan.passed_debug_reads.extend(passed.map(|read| (read.instruction, read.index)));
        }
        plan.passed_debug_reads.sort_unstable();
        plan
    }

    /// Whether nothing is to move.
    pub fn is_empty(&self) -> bool {
        self.placements.is_empty()
    }

    /// The moves, in the order in which their instructions stand.
    pub fn moves(&self) -> impl ExactSizeIterator<Item = Move> {
        self.placements.iter().map(|placement| placement.record)
    }

    /// The blocks that gain or lose an instruction, each once.
    pub(super) fn blocks(&self) -> Vec<BlockId> {
        let mut blocks: Vec<_> = self.moves().flat_map(|record| [record.from, record.to]).collect();
        blocks.sort_unstable();
        blocks.dedup();
        blocks
    }

    /// Makes and logs the moves, in a way that a checkpoint can undo, and refreshes the analyses.
    pub fn apply(self, world: &mut World) {
        let mut log = world.get_resource::<MotionLog>().cloned().unwrap_or_default();
        log.0.extend(self.moves());
        put_resource(world, log);
        let mut editor = Editor::new(world);
        for Placement { instruction, next, record } in self.placements {
            editor.place(instruction, record.to, next);
        }
        for (debug, index) in self.passed_debug_reads {
            editor.set_operand(debug, index, RegisterOperand::read(PhysReg::NONE));
        }
        drop(editor);
        refresh(world);
    }
}
