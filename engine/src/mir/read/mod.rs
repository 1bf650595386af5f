//! Reading one function's document into a world.
//!
//! The text is parsed into staging vectors, and each kind of entity is then spawned in one batch.

mod body;
mod cursor;
mod document;
mod instruction;
mod memory;
mod opcode;
mod registers;
mod staging;

use std::collections::BTreeSet;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::prelude::*;
use wavelift_components::target::{Bank, KernelAttributes, Limits, RegClass, Release, Target};
use wavelift_components::{Diagnostics, Function, Severity, Span, Text};
use wavelift_systems::edit::EditFunction;

use super::error::Fault;
use super::hand_off::{self, HandOff};
use super::ir::{IrFunction, PointerResolver};
use super::release::gpu_of_triple;
use super::{Module, ReadOptions};
use body::BodyReader;
use document::Keys;
pub(super) use document::{OccupancySlot, PrintedEntry, StackKey};
pub use instruction::narrow_vcc;
use registers::RegisterTable;
pub use staging::{StagedBlock, StagedInstruction, Staging};

/// How many of a function's unknown opcodes its note names.
const MOST_NAMES_SHOWN: usize = 5;

/// What the writer needs to know of the document that a function came from.
#[derive(Resource, Debug)]
pub(super) struct Document {
    pub whole: Span,
    /// The lines of the body, without any comments after the last instruction.
    pub body: Span,
    /// How far blocks are indented.
    pub indent: usize,
    pub occupancy_slot: OccupancySlot,
    pub occupancy: Option<u32>,
    pub stack_key: StackKey,
    /// The `true` of `noPhis: true`.
    pub no_phis_claim: Option<Span>,
    /// By virtual register.
    pub declarations: Vec<Declaration>,
    pub instruction_count: usize,
    /// What a resumed llc would get wrong, and the repairs.
    pub hand_off: HandOff,
    /// Components that changed after this tick no longer match their text.
    pub loaded: Tick,
}

/// How the source gives a virtual register's class.
#[derive(Clone, Copy, Debug)]
pub(super) struct Declaration {
    pub class: RegClass,
    /// The class's name under `registers:`; empty if the register is not listed.
    pub listed: Span,
    /// Whether only a read of the register names its class, so that an edit could lose it.
    pub is_fragile: bool,
}

pub(super) fn load(
    module: &Module,
    whole: Span,
    options: &ReadOptions,
    world: &mut World,
) -> Result<(), Fault> {
    let source = module.source();
    let mut registers = RegisterTable::new(source, whole.range().len());
    let keys = Keys::read(source, whole, &mut registers)?;
    let ir = module.ir.function(source, &keys.name, keys.name_position)?;
    let target = target(module, &ir, options, keys.name_position)?;
    let mut attributes = attributes(&ir, &keys, options)?;

    let pointers = PointerResolver::new(source, &module.ir, &ir);
    let (mut staging, body, unknown_names) =
        BodyReader::new(source, keys.body, target, &mut registers, pointers).read()?;
    let has_agpr_class = target.release() < Release::Llvm21 && registers.has_agpr_class();
    let (mut registers, mut declarations, next_number) = registers.finish()?;
    staging.renumber_past_debug(&mut registers, &mut declarations);
    let hand_off = HandOff::of(module, whole, &ir, target, keys.function_info, keys.stack);
    hand_off::renumber_fence_scopes(module, &ir, &mut staging);
    attributes.has_calls |= staging.has_calls();
    if target.release() < Release::Llvm21 {
        attributes.agpr_alloc =
            (!may_use_agprs(target, &ir, &attributes, has_agpr_class, &staging)).then_some((0, None));
    }
    attributes.has_flat_accesses = staging.has_flat_accesses();

    world.begin_function(&keys.name, target, attributes);
    world.insert_resource(Text::new(module.source.clone()));
    world.insert_resource(Function {
        name: keys.name,
        position: keys.name_position,
        is_ssa: keys.is_ssa,
        is_allocated: keys.is_allocated,
        is_strict_fp: ir.has_keyword("strictfp"),
        occupancy: keys.occupancy,
    });
    world.insert_resource(keys.frame);
    note_unknown(world, source, &unknown_names);
    let instruction_count = staging.instructions.len();
    world.register_component::<Document>();
    staging.spawn(world, registers, next_number);
    let document = Document {
        whole,
        body,
        indent: keys.body_indent,
        occupancy_slot: keys.occupancy_slot,
        occupancy: keys.occupancy,
        stack_key: keys.stack_key,
        no_phis_claim: keys.no_phis_claim,
        declarations,
        instruction_count,
        hand_off,
        loaded: world.increment_change_tick(),
    };
    world.insert_resource(document);
    Ok(())
}

fn target(module: &Module, ir: &IrFunction, options: &ReadOptions, name: Span) -> Result<Target, Fault> {
    let in_triple = gpu_of_triple(&module.source()[module.ir.triple.range()]);
    let own = ir.attribute("target-cpu").or(in_triple.as_deref().map(|gpu| (gpu, module.ir.triple)));
    let gpu = options.target_id(own.map(|(gpu, _)| gpu)).ok_or_else(|| {
        Fault::new(name, "the function has no \"target-cpu\" attribute; name its GPU with --mcpu")
    })?;
    Target::in_release(module.release(), gpu, features(ir, options))
        .map_err(|error| Fault::new(own.map_or(name, |(_, position)| position), error.to_string()))
}

fn note_unknown(world: &mut World, source: &str, positions: &[Span]) {
    let Some(&first) = positions.first() else { return };
    let names: BTreeSet<_> = positions.iter().map(|name| &source[name.range()]).collect();
    let mut listed: Vec<_> = names.iter().take(MOST_NAMES_SHOWN).map(|name| format!("`{name}`")).collect();
    listed
        .extend((names.len() > MOST_NAMES_SHOWN).then(|| format!("{} more", names.len() - MOST_NAMES_SHOWN)));
    let message = format!(
        "unknown opcode or operands: {}. Such an instruction is pinned: nothing crosses it, and nothing is recomputed",
        listed.join(", ")
    );
    world.resource_mut::<Diagnostics>().report(Severity::Note, first, message);
}

fn features<'a>(ir: &'a IrFunction, options: &'a ReadOptions) -> &'a str {
    ir.attribute("target-features").map_or(options.features.as_str(), |(value, _)| value)
}

/// Before LLVM 21 llc decides this by the code, and then gives each vector file half of the registers.
fn may_use_agprs(
    target: Target,
    ir: &IrFunction,
    attributes: &KernelAttributes,
    has_agpr_class: bool,
    staging: &Staging,
) -> bool {
    let most = Limits::new(target, attributes).spill_limit().vector;
    if attributes.is_entry && most <= target.addressable_vgprs() && ir.has_keyword("\"amdgpu-no-agpr\"") {
        return false;
    }
    let mut physical = staging.operands.iter().filter_map(|operand| operand.register()?.physical_reg());
    !attributes.is_entry
        || attributes.has_calls
        || has_agpr_class
        || physical.any(|reg| reg.bank() == Bank::Agpr)
}

fn attributes(ir: &IrFunction, keys: &Keys, options: &ReadOptions) -> Result<KernelAttributes, Fault> {
    let calling_convention = ir.calling_convention();
    let first = |name| Ok::<_, Fault>(ir.numbers(name)?.map(|(first, _)| first));
    Ok(KernelAttributes {
        is_entry: keys.is_entry.unwrap_or(calling_convention.is_entry()),
        calling_convention,
        lds_bytes: keys.lds_bytes,
        dynamic_lds_bytes: options.dynamic_lds_bytes,
        flat_work_group_size: ir
            .numbers("amdgpu-flat-work-group-size")?
            .and_then(|(low, high)| Some((low, high?))),
        waves_per_eu: ir.numbers("amdgpu-waves-per-eu")?,
        num_vgpr: first("amdgpu-num-vgpr")?,
        num_sgpr: first("amdgpu-num-sgpr")?,
        agpr_alloc: ir.numbers("amdgpu-agpr-alloc")?,
        has_calls: keys.has_calls,
        has_stack: keys.has_stack,
        has_flat_accesses: false,
        no_flat_scratch_init: ir.has_keyword("\"amdgpu-no-flat-scratch-init\""),
        preloaded_sgprs: keys.preloaded_sgprs,
        agpr_copy_vgpr: keys.agpr_copy_vgpr,
        names_strategy: ir.attribute("amdgpu-sched-strategy").is_some_and(|(name, _)| !name.is_empty()),
        dynamic_vgpr_block: KernelAttributes::dynamic_vgpr_block(
            first("amdgpu-dynamic-vgpr-block-size")?,
            features(ir, options),
        ),
    })
}
