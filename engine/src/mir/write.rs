//! Writing a function's document. Change ticks say which of its parts can be copied from the source.

use bevy_ecs::change_detection::Tick;
use bevy_ecs::prelude::*;
use wavelift_components::target::{KernelAttributes, Opcode};
use wavelift_components::{
    Annotations, Block, BlockId, Frame, Function, Instruction, InstructionFlags, Layout, Operand, OperandOf,
    OperandTable, Operands, Origin, PhysicalLiveIns, ReadFunction, Span, Successors, Text, VirtualRegister,
};
use wavelift_systems::undef_writes::UndefRepairs;

use super::print::Printer;
use super::read::{Document, OccupancySlot, StackKey};
use super::yaml::indentation;

/// The function in `world` as the content of a YAML document, which llc can load.
///
/// [`Module::splice`](super::Module::splice) puts it back among the rest of its file. A function that
/// was built without text gets a small document of its own.
pub fn write_function(world: &World) -> String {
    match Rewrite::of(world) {
        Some(rewrite) => {
            Rewrite::apply(world.resource::<Text>().source(), rewrite.whole, [&rewrite]).concat()
        }
        None => write_built_function(world),
    }
}

/// A function's new document, as changes to its source. Most of a document is never copied.
#[derive(Clone, Debug)]
pub(crate) struct Rewrite {
    whole: Span,
    /// In order.
    patches: Vec<Patch>,
}

/// A stretch of the source, and the text that replaces it.
pub(super) type Patch = (Span, String);

impl Rewrite {
    /// The changes to the function in `world`; `None` if it was not read from text.
    pub fn of(world: &World) -> Option<Self> {
        let document = world.get_resource::<Document>()?;
        let mut body = String::with_capacity(document.body.range().len() * 9 / 8);
        write_body(world, &mut body, document.indent, &Changes::since_loading(world, document));

        let mut patches = class_patches(world, document);
        patches.extend(occupancy_patch(world, document));
        patches.extend(no_phis_patch(world, document));
        patches.extend(stack_patch(world, document));
        patches.extend(document.hand_off.repairs.iter().cloned());
        patches.push((document.body, body));
        Some(Self::new(document.whole, patches))
    }

    /// The changes `patches`, which lie within `whole` and do not overlap.
    pub(super) fn new(whole: Span, mut patches: Vec<Patch>) -> Self {
        patches.sort_by_key(|(span, _)| (span.start, span.end));
        Self { whole, patches }
    }

    /// The stretch `whole` of `source` in pieces, after `rewrites`, which are in order and lie within it.
    pub fn apply<'a>(
        source: &'a str,
        whole: Span,
        rewrites: impl IntoIterator<Item = &'a Self>,
    ) -> Vec<&'a str> {
        let (mut pieces, mut copied) = (Vec::new(), whole.start as usize);
        for (span, text) in rewrites.into_iter().flat_map(|rewrite| &rewrite.patches) {
            pieces.extend([&source[copied..span.start as usize], text]);
            copied = span.end as usize;
        }
        pieces.push(&source[copied..whole.end as usize]);
        pieces
    }
}

fn write_built_function(world: &World) -> String {
    let function = world.resource::<Function>();
    let attributes = world.resource::<KernelAttributes>();
    let mut out = format!(
        "name: '{}'\ntracksRegLiveness: true\nmachineFunctionInfo:\n  isEntryFunction: {}\n  ldsSize: {}\n",
        function.name.replace('\'', "''"),
        attributes.is_entry,
        attributes.lds_bytes,
    );
    out.extend(function.occupancy.map(|waves| format!("  occupancy: {waves}\n")));
    let slots = spill_slots(world);
    out.extend((!slots.is_empty()).then(|| format!("stack: [ {} ]\n", slots.join(", "))));
    out.push_str("body: |\n");
    write_body(world, &mut out, 2, &Changes::default());
    out
}

/// What no longer matches its text.
#[derive(Default)]
struct Changes {
    since: Tick,
    /// By entity index, the instructions whose operands or registers are not as they were.
    instructions: Vec<bool>,
    /// By virtual register: whether every mention must state its class.
    restated: Vec<bool>,
}

impl Changes {
    fn since_loading(world: &World, document: &Document) -> Self {
        let mut instructions = vec![false; world.entities().len() as usize];
        let Some(mut operands) = world.try_query::<(Ref<Operand>, &OperandOf)>() else {
            return Self { since: document.loaded, ..Self::default() };
        };
        let changed = operands.iter(world).filter(|(operand, _)| operand.is_changed_after(document.loaded));
        changed.for_each(|(_, owner)| instructions[owner.0.index_u32() as usize] = true);

        // An edit may have taken away the only mention of a class, so the others must then state it.
        let is_edited =
            instructions.contains(&true) || world.instructions().count() != document.instruction_count;
        let declared = declared_registers(world, document);
        // A register that a pass created is listed nowhere.
        let mut restated = vec![true; world.register_count()];
        for (register, declared) in &declared {
            restated[register.id.index()] = is_edited && declared.listed.is_empty();
        }
        if restated.contains(&true) {
            let defs =
                operands.iter(world).filter_map(|(operand, _)| operand.register()).filter(|def| def.is_def());
            defs.filter_map(|def| def.virtual_reg()).for_each(|reg| restated[reg.index()] = false);
        }
        for (register, declared) in &declared {
            restated[register.id.index()] |=
                register.class != declared.class || declared.is_fragile && is_edited;
        }
        if restated.contains(&true) {
            let is_restated = |operand: &Operand| {
                operand
                    .register()
                    .and_then(|register| register.virtual_reg())
                    .is_some_and(|reg| restated[reg.index()])
            };
            let restating = operands.iter(world).filter(|(operand, _)| is_restated(operand));
            restating.for_each(|(_, owner)| instructions[owner.0.index_u32() as usize] = true);
        }
        Self { since: document.loaded, instructions, restated }
    }

    fn has_changed<T: Component>(&self, entity: EntityRef) -> bool {
        entity.get_ref::<T>().is_none_or(|component| component.is_changed_after(self.since))
    }
}

fn write_body(world: &World, out: &mut String, indent: usize, changes: &Changes) {
    let (printer, text) = (Printer::new(world).restating(&changes.restated), world.resource::<Text>());
    let (indent, mut table) = (" ".repeat(indent), OperandTable::of(world));
    let mut instructions = world.try_query::<(Ref<Instruction>, Ref<Operands>, Ref<Annotations>, &Origin)>();
    let instructions = instructions.as_mut().map(|state| state.query(world));
    let repairs = UndefRepairs::of(world);
    for &block in world.blocks() {
        match header_lines(world, block, changes) {
            Some(lines) => out.push_str(&text[lines]),
            None => printer.header(out, block, &indent),
        }
        for entity in world.instructions_of(block) {
            let found = instructions.as_ref().and_then(|query| query.get(entity).ok());
            let (instruction, operands, annotations, origin) = found.expect("a body holds instructions");
            let is_changed = instruction.is_changed_after(changes.since)
                || operands.is_changed_after(changes.since)
                || annotations.is_changed_after(changes.since)
                || changes.instructions.get(entity.index_u32() as usize) == Some(&true);
            let repaired = repairs.apply(block, instruction.opcode, || table.get(&operands));
            if is_changed || repaired.is_some() || origin.lines.is_empty() {
                let operands = repaired.as_deref().unwrap_or_else(|| table.get(&operands));
                write_line(out, &indent, instruction.flags, |out| {
                    printer.instruction(out, *instruction, operands, &annotations)
                });
            } else {
                out.push_str(&text[origin.lines]);
            }
        }
    }
}

fn header_lines(world: &World, block: BlockId, changes: &Changes) -> Option<Span> {
    let entity = world.entity(world.block_entity(block));
    // Successors that the text leaves to be inferred depend on the layout.
    let is_changed = changes.has_changed::<Block>(entity)
        || changes.has_changed::<Successors>(entity)
        || changes.has_changed::<PhysicalLiveIns>(entity)
        || world.resource_ref::<Layout>().is_changed_after(changes.since);
    entity.get::<Origin>().map(|origin| origin.lines).filter(|lines| !lines.is_empty() && !is_changed)
}

/// Has `print` write an instruction, and adds its indentation and the braces of its bundle.
fn write_line(out: &mut String, indent: &str, flags: InstructionFlags, print: impl FnOnce(&mut String)) {
    let follows = flags.contains(InstructionFlags::BUNDLED_WITH_PREVIOUS);
    out.extend([indent, if follows { "    " } else { "  " }]);
    print(out);
    match (follows, flags.contains(InstructionFlags::BUNDLED_WITH_NEXT)) {
        (false, true) => out.push_str(" {\n"),
        (true, false) => out.extend(["\n", indent, "  }\n"]),
        _ => out.push('\n'),
    }
}

fn declared_registers<'w>(
    world: &'w World,
    document: &'w Document,
) -> Vec<(&'w VirtualRegister, &'w super::read::Declaration)> {
    let Some(mut registers) = world.try_query::<&VirtualRegister>() else { return Vec::new() };
    registers
        .iter(world)
        .filter_map(|register| Some((register, document.declarations.get(register.id.index())?)))
        .collect()
}

fn class_patches(world: &World, document: &Document) -> Vec<Patch> {
    declared_registers(world, document)
        .into_iter()
        .filter(|(register, declared)| register.class != declared.class && !declared.listed.is_empty())
        .map(|(register, declared)| (declared.listed, register.class.name().to_owned()))
        .collect()
}

/// llc refuses a function that has a PHI and says that it has none.
fn no_phis_patch(world: &World, document: &Document) -> Option<Patch> {
    let claim = document.no_phis_claim?;
    let mut firsts = world.blocks().iter().filter_map(|&block| world.instructions_of(block).next());
    firsts.any(|first| world.opcode(first) == Opcode::PHI).then(|| (claim, "false".to_owned()))
}

/// The entries under `stack:` for the spill slots that have been added.
fn spill_slots(world: &World) -> Vec<String> {
    let frame = world.resource::<Frame>();
    let entry = |(bytes, id)| format!("{{ id: {id}, type: spill-slot, size: {bytes}, alignment: 4 }}");
    frame.spill_slots.iter().zip(u64::from(frame.first_spill_slot)..).map(entry).collect()
}

fn stack_patch(world: &World, document: &Document) -> Option<Patch> {
    let slots = Some(spill_slots(world)).filter(|slots| !slots.is_empty())?;
    let StackKey { value, is_present, indent } = document.stack_key;
    let old = &world.resource::<Text>()[value];
    let lines =
        |indent: usize| slots.iter().map(|slot| format!("{:indent$}- {slot}\n", "")).collect::<String>();
    let at = |offset: usize| Span::new(value.start as usize + offset, value.start as usize + offset);
    let first_item = old.lines().find(|line| line.trim_ascii_start().starts_with('-'));
    Some(match (first_item, old.rfind(']')) {
        _ if !is_present => (value, format!("{:indent$}stack:\n{}", "", lines(indent + 2))),
        (Some(item), _) => (at(old.len()), lines(indentation(item))),
        (None, Some(end)) if old.contains('{') => (at(end), format!(", {} ", slots.join(", "))),
        (None, _) => (value, format!("\n{}", lines(indent + 2))),
    })
}

fn occupancy_patch(world: &World, document: &Document) -> Option<Patch> {
    let waves = world.resource::<Function>().occupancy.filter(|&waves| Some(waves) != document.occupancy)?;
    match document.occupancy_slot {
        OccupancySlot::Value(span) => Some((span, waves.to_string())),
        OccupancySlot::Key { at, indent } => {
            Some((Span::new(at, at), format!("{:indent$}occupancy: {waves}\n", "")))
        }
        OccupancySlot::Section { at, indent } => Some((
            Span::new(at, at),
            format!("{0:indent$}machineFunctionInfo:\n{0:indent$}  occupancy: {waves}\n", ""),
        )),
        OccupancySlot::None => None,
    }
}
