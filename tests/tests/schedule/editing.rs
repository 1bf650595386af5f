//! Program points, the index of uses and regions under edits, and the verifier that watches them.

use bevy_ecs::prelude::*;
use wavelift::Pipeline;
use wavelift::components::target::{PhysReg, opcode, reg_class};
use wavelift::components::{
    Annotations, BlockId, InstructionId, LiveRange, Operand, ProgramPoint, ReadFunction, RegisterOperand,
    VirtualReg,
};
use wavelift::mir::write_function;
use wavelift::systems::analysis::{catch_up, refresh};
use wavelift::systems::checkpoint::Checkpoint;
use wavelift::systems::cost::Tuning;
use wavelift::systems::edit::{EditFunction, Editor};
use wavelift::systems::flow::{Frequencies, Loops};
use wavelift::systems::liveness::{LiveRanges, PhysicalRange};
use wavelift::systems::points::{Numbering, Positions};
use wavelift::systems::region::RegionCode;
use wavelift::systems::uses::DefUse;
use wavelift::systems::verify::verify;
use wavelift_tests::mir::{kernel, load, printed_instructions, verified};

use crate::{Dice, analysed, find, regions, repeat};

const TWO_VALUES: &str = "bb.0:
    %0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
    %1:vgpr_32 = V_MOV_B32_e32 2, implicit $exec
    S_NOP 1, implicit %0
    bb.1:
    S_ENDPGM 0, implicit %1";

fn two_values() -> World {
    analysed("gfx908", &kernel("", TWO_VALUES))
}

fn region_lengths(world: &World) -> Vec<usize> {
    regions(world).iter().map(|&region| world.component::<RegionCode>(region).nodes.len()).collect()
}

fn readers(world: &World, reg: u32) -> Vec<Entity> {
    world.resource::<DefUse>().uses(VirtualReg(reg)).map(|found| world.order().entity(found.user)).collect()
}

#[test]
fn points_keep_their_order_and_live_ranges_their_meaning_through_insertions() {
    let (mut world, mut dice) = (two_values(), Dice(1));
    let range = LiveRanges::of(&world, VirtualReg(0)).clone();
    let (mut editor, mut inserted) = (Editor::new(&mut world), vec![InstructionId(2)]);
    for count in 0..6000 {
        // Always at one place, then always before the newest, and then anywhere.
        let next = inserted[[0, inserted.len() - 1, dice.below(inserted.len())][count / 2000]];
        inserted.push(editor.create(
            opcode!("S_NOP").into(),
            &[Operand::Immediate(0)],
            Annotations::default(),
        ));
        editor.place(inserted[count + 1], BlockId(0), Some(next));
    }
    drop(editor);

    let numbering = Numbering::of(&world);
    let numbers = world.order().of_block(BlockId(0)).map(|id| numbering.number(ProgramPoint::Early(id)));
    assert!(numbers.is_sorted_by(|one, other| one < other));
    assert!(inserted.iter().all(|&id| numbering.lanes_at(&range, ProgramPoint::Early(id)).any()));
    refresh(&mut world);
    assert_eq!(*LiveRanges::of(&world, VirtualReg(0)), range);
    assert_eq!(world.resource::<Positions>().of(world.order(), InstructionId(2)), 6002);
    assert_eq!(verify(&mut world), Ok(()));
}

#[test]
fn an_insertion_relabels_few_instructions_however_long_the_block() {
    let mut world = load("gfx908", &kernel("", &format!("bb.0:\n{}S_ENDPGM 0", repeat(20_000, "S_NOP 0"))));
    let labels =
        |world: &World| (0..20_000).map(|id| world.order().label(InstructionId(id))).collect::<Vec<_>>();
    let (before, next) = (labels(&world), world.order().entity(InstructionId(100)));
    for _ in 0..20_000 {
        let new = world.create_instruction(opcode!("S_NOP"), [Operand::Immediate(1)], Annotations::default());
        world.insert_before(next, new);
    }
    let relabelled = before.iter().zip(labels(&world)).filter(|&(&old, new)| old != new).count();
    assert!(relabelled < 100, "{relabelled} of the 20,000 that were there");
    assert_eq!(verify(&mut world), Ok(()));
}

#[test]
fn the_index_follows_edits_and_rollbacks() {
    let mut world = two_values();
    let [nop, end] = ["S_NOP", "S_ENDPGM"].map(|part| find(&world, part).1);
    let checkpoint = Checkpoint::begin(&mut world);
    world.set_operand(nop, 1, RegisterOperand::read(VirtualReg(1)));
    assert_eq!([readers(&world, 0), readers(&world, 1)], [vec![], vec![end, nop]]);
    world.remove(end);
    assert_eq!(readers(&world, 1), [nop]);
    checkpoint.roll_back(&mut world);
    assert_eq!([readers(&world, 0), readers(&world, 1)], [[nop], [end]]);
}

#[test]
fn an_index_that_was_made_under_a_checkpoint_goes_with_it() {
    let mut world = load("gfx908", &kernel("", TWO_VALUES));
    let (text, nop) = (write_function(&world), find(&world, "S_NOP").1);
    let checkpoint = Checkpoint::begin(&mut world);
    world.remove(nop);
    refresh(&mut world);
    checkpoint.roll_back(&mut world);
    assert_eq!((write_function(&world), world.query::<&LiveRange>().iter(&world).len()), (text, 0));
    refresh(&mut world);
    assert_eq!((readers(&world, 0), region_lengths(&world)), (vec![nop], vec![3, 1]));
    assert_eq!(verify(&mut world), Ok(()));
}

#[test]
fn a_region_splits_and_joins_and_either_can_be_rolled_back() {
    let mut world = two_values();
    let whole = regions(&world);
    let outer = Checkpoint::begin(&mut world);
    let boundary =
        world.create_instruction(opcode!("S_SETPRIO"), [Operand::Immediate(1)], Annotations::default());
    world.insert_before(find(&world, "%1:").1, boundary);
    refresh(&mut world);
    assert_eq!(region_lengths(&world), [2, 2, 1]);

    let inner = Checkpoint::begin(&mut world);
    world.remove(boundary);
    refresh(&mut world);
    assert_eq!(region_lengths(&world), [3, 1]);
    inner.roll_back(&mut world);
    assert_eq!((region_lengths(&world), verify(&mut world)), (vec![2, 2, 1], Ok(())));
    outer.roll_back(&mut world);
    assert_eq!((regions(&world), region_lengths(&world)), (whole, vec![3, 1]));
    assert_eq!(world.query::<&RegionCode>().iter(&world).len(), 2);
}

#[test]
fn a_write_that_moves_past_a_region_changes_what_is_live_there() {
    let body = "bb.0:
        undef %0.sub0:vreg_64 = V_MOV_B32_e32 0, implicit $exec
        %0.sub1 = V_MOV_B32_e32 1, implicit $exec
        S_SETPRIO 1
        S_NOP 0, implicit %0.sub0
        S_SETPRIO 2
        S_NOP 1, implicit %0";
    let mut world = analysed("gfx908", &kernel("", body));
    world.insert_before(find(&world, "S_NOP 1").1, find(&world, "%0.sub1").1);
    assert_eq!(verify(&mut world), Ok(()));
}

#[test]
fn a_new_loop_reaches_every_analysis_and_is_rolled_back_from_all() {
    let mut world = two_values();
    let facts = |world: &World| {
        let is_live = Numbering::of(world)
            .lanes_before(LiveRanges::of(world, VirtualReg(0)), ProgramPoint::Exit(BlockId(0)));
        let scc = PhysicalRange::of(world, PhysReg::SCC).is_live_at(ProgramPoint::Entry(BlockId(0)));
        (world.resource::<Loops>().count(), region_lengths(world).len(), is_live.any(), scc)
    };
    let checkpoint = Checkpoint::begin(&mut world);
    let latch = world.create_block(Some(BlockId(0)));
    world.insert_at_end(latch, find(&world, "S_NOP").1);
    world.append(latch, opcode!("S_CBRANCH_SCC1"), [Operand::Block(latch)]);
    world.set_successors(BlockId(0), [latch.into()]);
    world.set_successors(latch, [latch.into(), BlockId(1).into()]);
    refresh(&mut world);
    assert_eq!((facts(&world), world.resource::<Frequencies>()[latch]), ((1, 3, true, true), 32.0));
    assert_eq!(verify(&mut world), Ok(()));
    checkpoint.roll_back(&mut world);
    assert_eq!((facts(&world), verify(&mut world)), ((0, 2, false, false), Ok(())));
}

#[test]
fn a_wider_class_widens_the_live_range() {
    let mut world = two_values();
    world.set_class(VirtualReg(1), reg_class!("vreg_64"));
    refresh(&mut world);
    assert!(LiveRanges::of(&world, VirtualReg(1)).segments.iter().all(|segment| segment.lanes.dwords() == 2));
    assert_eq!(verify(&mut world), Ok(()));
}

#[test]
fn a_pipeline_can_bring_its_own_tuning() {
    let mut world =
        load("gfx908", &kernel("", "bb.0:\nbb.1:\nS_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.2:"));
    let mut tuning = Tuning::default();
    tuning.frequencies.stay_in_loop = 3.0;
    Pipeline::dag().with_resource(tuning).run(&mut world);
    assert_eq!(world.resource::<Frequencies>()[BlockId(1)], 4.0);
}

#[test]
fn the_verifier_finds_planted_faults() {
    let fault = |plant: fn(&mut World, Entity)| {
        let mut world = load("gfx908", &kernel("", TWO_VALUES));
        refresh(&mut world);
        let nop = find(&world, "S_NOP").1;
        plant(&mut world, nop);
        verify(&mut world).err().map(|broken| broken.to_string()).unwrap_or_default()
    };
    fn redirect(world: &mut World, nop: Entity) {
        *world.get_mut(world.operand_entities(nop)[1]).unwrap() =
            Operand::from(RegisterOperand::read(VirtualReg(1)));
    }
    assert!(fault(redirect).contains("the index has other operands"));
    assert_eq!(fault(|world, nop| (redirect(world, nop), catch_up(world)).1), "");
    let leak =
        |world: &mut World, _| _ = world.create_instruction(opcode!("S_BARRIER"), [], Annotations::default());
    assert!(fault(leak).contains("5 instructions exist, but 4 are placed"));
    let shorten = |world: &mut World, _| {
        let range = world.resource::<LiveRanges>().entity(VirtualReg(1));
        world.get_mut::<LiveRange>(range).unwrap().segments.pop();
    };
    assert!(fault(shorten).contains("live range 1 was kept as"));
}

#[test]
fn a_debug_value_of_scc_loses_its_location_with_the_write_that_it_showed() {
    let body = "bb.0:
        %s:sreg_32 = S_MOV_B32 1
        S_CMP_EQ_U32 %s, 1, implicit-def $scc
        DBG_VALUE $scc, 1
        S_BARRIER
        S_CMP_EQ_U32 %s, 2, implicit-def $scc
        S_BARRIER
        DBG_VALUE $scc, 2
        %t:sreg_32 = S_ADD_I32 %s, 3, implicit-def dead $scc
        S_ENDPGM 0, implicit %t";
    let hoist = |world: &mut World| {
        let (add, debug) = (find(world, "S_ADD_I32").1, find(world, "DBG_VALUE $scc, 2").1);
        world.insert_before(debug, add);
    };
    let pipeline = Pipeline::schedule(Default::default()).insert_after("begin", "hoist", hoist);
    let mut world = load("gfx900", &kernel("", body));
    verified(pipeline.unwrap()).run(&mut world);
    let mut printed = printed_instructions(&world);
    printed.retain(|line| line.contains("DBG_VALUE"));
    assert_eq!(printed, ["DBG_VALUE $scc, 1", "DBG_VALUE $noreg, 2"]);
}
