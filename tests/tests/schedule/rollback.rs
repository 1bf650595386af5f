//! Checkpoints.

use bevy_ecs::prelude::*;
use proptest::prelude::*;
use wavelift::components::target::{OpcodeFlags, RegisterCounts, opcode, reg_class};
use wavelift::components::{
    Annotations, Instruction, LiveRange, Operand, Pressure, ReadFunction, VirtualReg,
};
use wavelift::mir::write_function;
use wavelift::systems::analysis::{catch_up, refresh};
use wavelift::systems::checkpoint::Checkpoint;
use wavelift::systems::dag::Dag;
use wavelift::systems::edit::EditFunction;
use wavelift::systems::liveness::LiveRanges;
use wavelift::systems::pressure::{Peak, Values, function_peak};
use wavelift::systems::region::{Order, PassingThrough, RegionCode, RegionLiveness};
use wavelift::systems::remat::{Budget, Rematerialiser};
use wavelift::systems::reorder::set_order;
use wavelift::systems::verify::verify;
use wavelift_tests::generate::{Recipe, recipes};
use wavelift_tests::mir::kernel;

use crate::properties::{profile, rewritten};
use crate::{Dice, analysed, find, regions, seeded};

type RegionState = (RegionCode, Order, RegionLiveness, PassingThrough, Values, Peak, Dag);

/// All that a rollback must restore.
#[derive(Debug, PartialEq)]
struct State {
    text: String,
    regions: Vec<RegionState>,
    live_ranges: Vec<LiveRange>,
    registers: usize,
}

impl State {
    fn of(world: &mut World) -> Self {
        let mut analyses =
            world.query::<(&RegionCode, &Order, &RegionLiveness, &PassingThrough, &Values, &Peak, &Dag)>();
        let regions = regions(world).into_iter().map(|region| {
            let (code, order, liveness, through, values, peak, dag) =
                analyses.get(world, region).expect("it is analysed");
            (code.clone(), order.clone(), liveness.clone(), *through, values.clone(), *peak, dag.clone())
        });
        let regions = regions.collect();
        let live_ranges = (0..world.register_count() as u32)
            .map(|reg| LiveRanges::of(world, VirtualReg(reg)).clone())
            .collect();
        Self { text: write_function(world), regions, live_ranges, registers: world.register_count() }
    }
}

fn code_entities(world: &mut World) -> usize {
    world.query_filtered::<(), Or<(With<Instruction>, With<Operand>)>>().iter(world).count()
}

/// Makes one edit, which need not leave a meaningful function, and refreshes the analyses.
fn edit(world: &mut World, dice: &mut Dice, checkpoint: &Checkpoint) {
    let all = regions(world);
    let region = all[dice.below(all.len())];
    let code: &RegionCode = world.component(region);
    if code.movable == 0 {
        return;
    }
    let instruction = code.nodes[dice.below(code.movable)].entity;
    let last = code.nodes[code.nodes.len() - 1].entity;
    let anywhere =
        world.instructions().nth(dice.below(world.instructions().count())).expect("it was counted");
    let immediate =
        world.operands(instruction).position(|operand| operand.immediate().is_some_and(|value| value != 0));
    match (dice.below(10), immediate) {
        (0, _) => world.remove(instruction),
        (1, _) => {
            let (kind, annotations): (Instruction, Annotations) =
                (*world.component(instruction), *world.component(instruction));
            let copy =
                world.create_instruction(kind, world.operands(instruction).collect::<Vec<_>>(), annotations);
            world.insert_before(instruction, copy);
        }
        (2, Some(index)) => world.set_operand(instruction, index, Operand::Immediate(7)),
        (3, Some(index)) => {
            checkpoint.cover(world, instruction);
            let operand = world.operand_entities(instruction)[index];
            *world.get_mut::<Operand>(operand).expect("it is an operand") = Operand::Immediate(9);
            catch_up(world);
        }
        (4, _) => {
            let limit = function_peak(world) - Pressure::new(2, 3, 0);
            let mut plan = Rematerialiser::new(world, limit);
            plan.relieve(Budget::unlimited());
            plan.into_edits().apply(world);
        }
        (5, _) => drop(world.create_register(reg_class!("vgpr_32"))),
        (6, _) => {
            let boundary = world.create_instruction(
                opcode!("S_SETPRIO"),
                [Operand::Immediate(1)],
                Annotations::default(),
            );
            world.insert_before(instruction, boundary);
        }
        (7, _) if last != instruction && !world.opcode(last).flags().contains(OpcodeFlags::TERMINATOR) => {
            world.remove(last)
        }
        (8, _) if anywhere != instruction => world.insert_before(anywhere, instruction),
        _ => {
            let order = dice.order(world, region);
            set_order(world, region, order);
        }
    }
    refresh(world);
    assert_eq!(verify(world), Ok(()));
}

/// Edits under a checkpoint, with more inside it, and then commits or checks the rollback.
fn nest(world: &mut World, dice: &mut Dice, depth: u32, rolls_back: bool) {
    let before = State::of(world);
    let checkpoint = Checkpoint::begin(world);
    for _ in 0..=dice.below(5) {
        if depth > 0 && dice.below(3) == 0 {
            let rolls_back = dice.below(2) == 0;
            nest(world, dice, depth - 1, rolls_back);
        } else {
            edit(world, dice, &checkpoint);
        }
    }
    if rolls_back {
        checkpoint.roll_back(world);
        assert_eq!(State::of(world), before);
    } else {
        checkpoint.commit(world);
    }
}

fn fresh_profile(recipe: Recipe, world: &World) -> Vec<(RegisterCounts, RegisterCounts)> {
    profile(&analysed(recipe.gpu, &rewritten(&recipe.text(), world)))
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn rolling_back_nested_edits_restores_text_and_analyses(recipe in recipes(40), seed: u64) {
        let recipe = recipe.with_debug_values();
        let mut world = analysed(recipe.gpu, &recipe.text());
        let entities = code_entities(&mut world);
        nest(&mut world, &mut Dice(seed), 3, true);
        prop_assert_eq!(rewritten(&recipe.text(), &world), rewritten(&recipe.text(), &analysed(recipe.gpu, &recipe.text())));
        prop_assert_eq!(profile(&world), fresh_profile(recipe, &world));
        prop_assert_eq!(code_entities(&mut world), entities);
    }

    #[test]
    fn committing_nested_edits_leaves_fresh_analyses_and_no_stray_entities(recipe in recipes(40), seed: u64) {
        let mut world = analysed(recipe.gpu, &recipe.text());
        nest(&mut world, &mut Dice(seed), 3, false);
        let linked: usize = world.instructions().map(|instruction| 1 + world.operands(instruction).len()).sum();
        prop_assert_eq!(code_entities(&mut world), linked);
        prop_assert_eq!(profile(&world), fresh_profile(recipe, &world));
    }
}

#[test]
fn a_rollback_leaves_nothing_stale_and_other_regions_untouched() {
    let body =
        "bb.0:\n%0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec\nbb.1:\nS_NOP 1\nbb.2:\nS_ENDPGM 0, implicit %0";
    let mut world = analysed("gfx908", &kernel("", body));
    let ticks = |world: &World| -> Vec<_> {
        regions(world)
            .iter()
            .map(|&region| world.entity(region).get_ref::<Dag>().map(|dag| dag.last_changed()))
            .collect()
    };
    let before = ticks(&world);
    let checkpoint = Checkpoint::begin(&mut world);
    world.set_operand(find(&world, "S_NOP").1, 0, Operand::Immediate(2));
    refresh(&mut world);
    let is_same: Vec<_> = ticks(&world).iter().zip(&before).map(|(now, before)| now == before).collect();
    assert_eq!(is_same, [true, false, true]);
    checkpoint.roll_back(&mut world);
    refresh(&mut world);
    assert_eq!(ticks(&world), before);
}

#[test]
#[should_panic(expected = "innermost first")]
fn checkpoints_close_innermost_first() {
    let mut world = analysed("gfx908", &kernel("", "bb.0:\nS_ENDPGM 0"));
    let outer = Checkpoint::begin(&mut world);
    let _inner = Checkpoint::begin(&mut world);
    outer.commit(&mut world);
}
