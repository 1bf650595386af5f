//! One function along its code, in the compact form that the page's script reads.
//!
//! Series have an entry for each instruction. Those that change slowly are stored as differences.

use std::cmp::Reverse;

use ahash::AHashMap;
use bevy_ecs::prelude::*;
use serde::Serialize;
use wavelift_components::target::{LaneMask, Limits, RegisterCounts};
use wavelift_components::{Annotations, File, ReadFunction, Text, VirtualReg};
use wavelift_systems::flow::Loops;
use wavelift_systems::pressure::{InstructionPressure, live_before, pressure_at_instructions};

use super::abridge;
use super::lines::Lines;
use crate::mir::{print_instruction, print_register};

/// How many uses of a value are listed, starting with the first after the peak.
const MAX_USES: usize = 3;
const MAX_DEFINITION_BYTES: usize = 90;

#[derive(Clone, Serialize)]
pub(super) struct Profile {
    /// Each block's number, loop depth and instruction count.
    blocks: Vec<[u32; 3]>,
    sgpr: Vec<i64>,
    vgpr: Vec<i64>,
    /// Empty if none is used.
    agpr: Vec<i64>,
    /// VGPRs and AGPRs as a wave is charged for them; empty if no AGPR is used.
    vector: Vec<i64>,
    line: Vec<i64>,
    opcode: Names,
    /// Without entries if there is no debug info.
    source: Names,
    vector_peak: Option<Peak>,
    sgpr_peak: Option<Peak>,
}

/// A series of strings, each stored once.
#[derive(Clone, Default, Serialize)]
struct Names {
    names: Vec<String>,
    indices: Vec<usize>,
}

impl FromIterator<String> for Names {
    fn from_iter<Series: IntoIterator<Item = String>>(series: Series) -> Self {
        let (mut all, mut known) = (Self::default(), AHashMap::new());
        for name in series {
            let index = *known.entry(name).or_insert_with_key(|name| {
                all.names.push(name.clone());
                all.names.len() - 1
            });
            all.indices.push(index);
        }
        all
    }
}

#[derive(Clone, Serialize)]
struct Peak {
    instruction: usize,
    values: Vec<LiveValue>,
}

/// A value's name, class and live registers; the index and text of its definition; the indices of its
/// next uses; and how many uses it has in all. It is a tuple because there are very many.
#[derive(Clone, Serialize)]
struct LiveValue(String, &'static str, u32, Option<usize>, String, Vec<usize>, usize);

fn differences(series: impl Iterator<Item = u32>) -> Vec<i64> {
    let mut previous = 0;
    series.map(i64::from).map(|value| value - std::mem::replace(&mut previous, value)).collect()
}

impl Profile {
    /// The profile of a function whose liveness is fresh.
    pub fn of(world: &World, lines: &Lines) -> Self {
        let (code, limits) = (pressure_at_instructions(world), world.resource::<Limits>());
        let series = |count: &dyn Fn(RegisterCounts) -> u32| differences(code.iter().map(|it| count(it.at)));
        let has_agprs = code.iter().any(|it| it.at.agpr > 0);
        let vector = |counts| limits.vector_registers(counts);
        let instructions = || code.iter().map(|it| it.instruction);
        let trailer =
            |instruction| &world.resource::<Text>()[world.component::<Annotations>(instruction).trailer];
        let source: Names =
            instructions().map(|it| lines.in_source(trailer(it)).unwrap_or_default()).collect();
        Self {
            blocks: blocks(world, &code),
            sgpr: series(&|counts| counts.sgpr),
            vgpr: series(&|counts| counts.vgpr),
            agpr: if has_agprs { series(&|counts| counts.agpr) } else { Vec::new() },
            vector: if has_agprs { series(&vector) } else { Vec::new() },
            line: differences(instructions().map(|it| lines.in_mir(world.position(it)))),
            opcode: instructions().map(|it| world.opcode(it).name().to_owned()).collect(),
            source: if source.names.iter().all(String::is_empty) { Names::default() } else { source },
            vector_peak: Peak::of(world, &code, vector, |file| file != File::Sgpr),
            sgpr_peak: Peak::of(world, &code, |counts| counts.sgpr, |file| file == File::Sgpr),
        }
    }
}

fn blocks(world: &World, code: &[InstructionPressure]) -> Vec<[u32; 3]> {
    let mut lengths = vec![0; world.blocks().len()];
    code.iter().for_each(|it| lengths[world.block_of(it.instruction).index()] += 1);
    let loops = world.resource::<Loops>();
    world
        .blocks()
        .iter()
        .map(|&block| [world.block_number(block), loops.depth(block), lengths[block.index()]])
        .collect()
}

impl Peak {
    /// The values of the files that `is_counted`, just before the first instruction where most are live.
    fn of(
        world: &World,
        code: &[InstructionPressure],
        count: impl Fn(RegisterCounts) -> u32,
        is_counted: impl Fn(File) -> bool,
    ) -> Option<Self> {
        let peak = (0..code.len()).min_by_key(|&index| Reverse(count(code[index].before)))?;
        let mut live = live_before(world, code[peak].instruction);
        live.retain(|&(reg, _)| is_counted(File::of(world.class_of(reg))));
        live.sort_by_key(|&(_, lanes)| Reverse(lanes.dwords()));
        let mut places: AHashMap<VirtualReg, Places> =
            live.iter().map(|&(reg, _)| (reg, Places::default())).collect();
        for (index, it) in code.iter().enumerate() {
            for operand in world.operands(it.instruction).filter_map(|operand| operand.register()) {
                let Some(places) = operand.virtual_reg().and_then(|reg| places.get_mut(&reg)) else {
                    continue;
                };
                let list = if operand.is_def() { &mut places.definitions } else { &mut places.uses };
                list.extend((list.last() != Some(&index)).then_some(index));
            }
        }
        let describe = |&(reg, lanes): &(VirtualReg, LaneMask)| {
            let (definition, uses) = places[&reg].around(peak);
            let text = definition.map(|index| print_instruction(world, code[index].instruction));
            let text = abridge(&text.unwrap_or_default(), MAX_DEFINITION_BYTES);
            let (name, class) = (print_register(world, reg), world.class_of(reg).name());
            LiveValue(name, class, lanes.dwords(), definition, text, uses, places[&reg].uses.len())
        };
        Some(Self { instruction: peak, values: live.iter().map(describe).collect() })
    }
}

/// The indices of the instructions that write and read one register.
#[derive(Default)]
struct Places {
    definitions: Vec<usize>,
    uses: Vec<usize>,
}

impl Places {
    /// The last definition before `peak` and the next uses. Both go round, as a loop does.
    fn around(&self, peak: usize) -> (Option<usize>, Vec<usize>) {
        let definition = self.definitions.iter().rfind(|&&index| index < peak).or(self.definitions.last());
        let (earlier, later) = self.uses.split_at(self.uses.partition_point(|&index| index < peak));
        (definition.copied(), later.iter().chain(earlier).take(MAX_USES).copied().collect())
    }
}

/// The most registers with which so many waves fit, for each step of the occupancy.
#[derive(Clone, Serialize)]
pub(super) struct Steps {
    vector: Vec<[u32; 2]>,
    sgpr: Vec<[u32; 2]>,
    /// The most vector registers, VGPRs, AGPRs and SGPRs that the allocator may use.
    spill_limits: [u32; 4],
}

impl Steps {
    pub fn of(limits: &Limits) -> Self {
        let limit = limits.spill_limit();
        let steps = |most: u32, counts: fn(u32) -> RegisterCounts| {
            let waves = |count| limits.occupancy(counts(count)).waves;
            (1..=most)
                .filter(|&count| waves(count + 1) < waves(count))
                .map(|count| [count, waves(count)])
                .collect()
        };
        Self {
            vector: steps(limit.vector, |vgpr| RegisterCounts { vgpr, ..RegisterCounts::default() }),
            sgpr: steps(limit.sgpr, |sgpr| RegisterCounts { sgpr, ..RegisterCounts::default() }),
            spill_limits: [limit.vector, limit.vgpr, limit.agpr, limit.sgpr],
        }
    }
}
