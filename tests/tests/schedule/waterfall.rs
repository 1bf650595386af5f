//! Neither pass writes a vector register in the head of a waterfall loop later than it was written, or newly.

use wavelift::components::{Pressure, ReadFunction, VirtualReg};
use wavelift::systems::check::{Snapshot, compare};
use wavelift::systems::region::{WaterfallHeads, region_of};
use wavelift::systems::remat::{Dependencies, Refusal, Rematerialiser};
use wavelift::systems::reorder::set_order;
use wavelift_tests::mir::kernel;

use crate::{Dice, analysed, find, regions};

const TURNS: &str = "S_XOR_B64_term $exec, %left";
const LEAVING: &str = "S_ANDN2_B64_term $exec, %left";

fn looping(latch: &str) -> String {
    let body = format!(
        "bb.0:
        %v:vgpr_32 = COPY $vgpr0
        %k:vgpr_32 = COPY $vgpr1
        %x:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec
        bb.1:
        %early:vgpr_32 = V_BFREV_B32_e32 %x, implicit $exec
        %first:sreg_32_xm0 = V_READFIRSTLANE_B32 %k, implicit $exec
        %same:sreg_64_xexec = V_CMP_EQ_U32_e64 %first, %k, implicit $exec
        %other:sreg_64_xexec = V_CMP_EQ_U32_e64 0, %x, implicit $exec
        %both:sreg_64_xexec = S_AND_B64 %same, %other, implicit-def dead $scc
        %left:sreg_64_xexec = S_AND_SAVEEXEC_B64 %both, implicit-def $exec, implicit-def dead $scc, implicit $exec
        bb.2:
        DS_WRITE_B32_gfx9 %early, %x, 0, 0, implicit $exec
        %k:vgpr_32 = IMPLICIT_DEF
        $exec = {latch}, implicit-def dead $scc
        S_CBRANCH_EXECNZ %bb.1, implicit $exec
        bb.3:
        S_ENDPGM 0"
    );
    kernel("", &body)
}

#[test]
fn no_vector_is_recomputed_in_the_head() {
    for (latch, reader, expected) in
        [(TURNS, "%other:", Err(Refusal::NoPlace)), (TURNS, "DS_WRITE", Ok(())), (LEAVING, "%other:", Ok(()))]
    {
        let mut world = analysed("gfx90a", &looping(latch));
        let (before, reader) = (Snapshot::of(&world), find(&world, reader).1);
        let mut plan = Rematerialiser::new(&world, Pressure::ZERO);
        let reg = world.operand(find(&world, "%x:").1, 0).and_then(|result| result.register()?.virtual_reg());
        let reg: VirtualReg = reg.expect("it has a result");
        assert_eq!(
            plan.recompute_at(reg, reader, &[reader], Dependencies::Reuse).map(drop),
            expected,
            "{latch}"
        );
        plan.into_edits().apply(&mut world);
        assert_eq!(compare(&before, &Snapshot::of(&world)), Ok(()));
    }
}

#[test]
fn every_order_of_the_head_passes_the_checker() {
    let mut dice = Dice(1);
    for _ in 0..20 {
        let mut world = analysed("gfx90a", &looping(TURNS));
        let (before, head) = (Snapshot::of(&world), region_of(&world, find(&world, "%early:").1));
        assert!(
            regions(&world)
                .iter()
                .all(|&region| world.resource::<WaterfallHeads>().contains(region) == (region == head))
        );
        let order = dice.order(&world, head);
        set_order(&mut world, head, order);
        assert_eq!(compare(&before, &Snapshot::of(&world)), Ok(()));
    }
}
