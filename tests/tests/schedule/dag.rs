//! Which edges the DAG has, and which it has not.

use bevy_ecs::prelude::*;
use wavelift::components::ReadFunction;
use wavelift::systems::dag::Dag;
use wavelift::systems::dag::EdgeKind::{self, Barrier, Memory};
use wavelift::systems::region::NodeId;
use wavelift::systems::reorder::set_order;
use wavelift_tests::mir::{kernel, printed_instructions};

use crate::{analysed, regions, repeat};

fn first_dag(world: &World) -> &Dag {
    world.component(regions(world)[0])
}

fn edge(dag: &Dag, from: u32, to: u32) -> Option<EdgeKind> {
    dag.predecessors(NodeId(to)).iter().find(|edge| edge.node == NodeId(from)).map(|edge| edge.kind)
}

/// All edges of a one-region kernel.
fn edges(body: &str) -> Vec<(u32, u32, EdgeKind)> {
    let world = analysed("gfx90a", &kernel("", &format!("bb.0:\n{body}\nS_ENDPGM 0")));
    let dag = first_dag(&world);
    let mut all: Vec<_> = dag
        .nodes()
        .flat_map(|to| dag.predecessors(to).iter().map(move |edge| (edge.node.0, to.0, edge.kind)))
        .collect();
    all.sort();
    all
}

const MODULE: &str = r#"--- |
  @one = addrspace(1) global i32 0
  @other = addrspace(1) global i32 0
  @dynamic = external addrspace(3) global [0 x i8]
  @also_dynamic = external addrspace(3) global [0 x i8]
  define amdgpu_kernel void @kernel(ptr addrspace(1) noalias %a, ptr addrspace(1) noalias %b, ptr addrspace(1) %c, ptr addrspace(1) %d, i1 %flag, i64 %i) {
    %in_a = getelementptr inbounds float, ptr addrspace(1) %a, i64 %i
    %c4 = getelementptr inbounds nuw i8, ptr addrspace(1) %c, i64 4
    %c2 = getelementptr i8, ptr addrspace(1) %c, i64 2
    %a_or_b = select i1 %flag, ptr addrspace(1) %in_a, ptr addrspace(1) %b
    %only_a = select i1 %flag, ptr addrspace(1) %in_a, ptr addrspace(1) %a
    %loaded = load ptr addrspace(1), ptr addrspace(1) %c
    ret void
  }
  !0 = distinct !{!0}
  !1 = distinct !{!1, !0}
  !2 = distinct !{!2, !0}
  !3 = !{!1}
  !4 = !{!2}
  !5 = !{!"root"}
  !6 = !{!"char", !5, i64 0}
  !7 = !{!"int", !6, i64 0}
  !8 = !{!"float", !6, i64 0}
  !9 = !{!6, !6, i64 0}
  !10 = !{!7, !7, i64 0}
  !11 = !{!8, !8, i64 0}
...
---
name: kernel
body: |
  bb.0:
    %0:vreg_64_align2 = IMPLICIT_DEF
    %1:vreg_64_align2 = IMPLICIT_DEF
    FLAT_STORE_DWORD %0, %0.sub0, 0, 0, implicit $exec, implicit $flat_scr :: (store (s32) STORED)
    %2:vgpr_32 = FLAT_LOAD_DWORD %1, 0, 0, implicit $exec, implicit $flat_scr :: (LOADED)
...
"#;

#[test]
fn accesses_are_told_apart_only_by_what_is_certain() {
    let cases = [
        (", addrspace 1", "load (s32), addrspace 1", Some(Memory)),
        (", addrspace 1", "load (s32), addrspace 3", None),
        (", addrspace 1", "load (s32), addrspace 8", Some(Memory)),
        ("", "load (s32), addrspace 3", Some(Memory)),
        (", addrspace 1", "invariant load (s32), addrspace 1", None),
        (", addrspace 1", "load (s32), addrspace 4", None),
        (", addrspace 1", "volatile load (s32), addrspace 3", Some(Barrier)),
        (", addrspace 1", "load acquire (s32), addrspace 3", Some(Barrier)),
        ("into %ir.in_a", "load (s32) from %ir.b", None),
        ("into %ir.in_a", "load (s32) from %ir.a", Some(Memory)),
        ("into %ir.in_a", "load (s32) from %ir.c", None),
        ("into %ir.in_a", "load (s32) from %ir.loaded", Some(Memory)),
        ("into %ir.a_or_b", "load (s32) from %ir.b", Some(Memory)),
        ("into %ir.only_a", "load (s32) from %ir.b", None),
        ("into %ir.c", "load (s32) from %ir.d", Some(Memory)),
        ("into %ir.c", "load (s32) from %ir.c4", None),
        ("into %ir.c", "load (s32) from %ir.c2", Some(Memory)),
        ("into %ir.c + 4", "load (s32) from %ir.c4", Some(Memory)),
        ("into %ir.c4", "load unknown-size from %ir.c", Some(Memory)),
        ("into @one", "load (s32) from @other", None),
        ("into @one", "load (s32) from %ir.c", Some(Memory)),
        ("into @dynamic", "load (s32) from @also_dynamic", Some(Memory)),
        ("into %stack.0", "load (s32) from %stack.1", None),
        ("into %stack.0", "load (s32) from %stack.0 + 4", None),
        ("into %stack.0", "load (s32) from %stack.0", Some(Memory)),
        (", !alias.scope !3", "load (s32), !noalias !3", None),
        (", !alias.scope !3", "load (s32), !noalias !4", Some(Memory)),
        (", !tbaa !10", "load (s32), !tbaa !11", None),
        (", !tbaa !10", "load (s32), !tbaa !9", Some(Memory)),
        (", !tbaa !10", "load (s32), !tbaa !10", Some(Memory)),
    ];
    for (stored, loaded, expected) in cases {
        let world = analysed("gfx90a", &MODULE.replace("STORED", stored).replace("LOADED", loaded));
        assert_eq!(edge(first_dag(&world), 2, 3), expected, "store {stored}; {loaded}");
    }
}

#[test]
fn a_load_into_lds_writes_more_than_its_memory_operand_shows() {
    let edge_after = |write: &str| {
        let store = MODULE.lines().find(|line| line.contains("STORED")).expect("the module stores").trim();
        let write = format!("{write} (store (s32) into @dynamic, addrspace 3)");
        let mir =
            MODULE.replace(store, &write).replace("LOADED", "load (s32) from @dynamic + 16, addrspace 3");
        edge(first_dag(&analysed("gfx942", &mir)), 2, 3)
    };
    let transfer =
        "GLOBAL_LOAD_LDS_DWORD %0, 0, 0, implicit $m0, implicit $exec :: (load (s32), addrspace 1),";
    assert_eq!(edge_after(transfer), Some(Memory));
    assert_eq!(edge_after("DS_WRITE_B32_gfx9 %0.sub0, %0.sub1, 0, 0, implicit $exec ::"), None);
}

#[test]
fn only_the_first_write_of_a_tuple_is_undef_in_any_order() {
    let body = "bb.0:
        undef %0.sub0:vreg_64_align2 = V_MOV_B32_e32 0, implicit $exec
        %0.sub1 = V_MOV_B32_e32 1, implicit $exec
        %1:vgpr_32 = COPY %0.sub0
        %2:vgpr_32 = COPY %0.sub1
        S_ENDPGM 0";
    for order in [[0, 1, 2, 3, 4], [0, 2, 1, 3, 4], [1, 3, 0, 2, 4], [1, 0, 2, 3, 4]] {
        let mut world = analysed("gfx90a", &kernel("", body));
        let region = regions(&world)[0];
        set_order(&mut world, region, order.map(NodeId).to_vec());
        let flags: Vec<_> =
            printed_instructions(&world).iter().map(|line| line.starts_with("undef")).collect();
        assert_eq!(flags, [true, false, false, false, false], "{order:?}");
    }
}

#[test]
fn offsets_tell_accesses_apart_while_their_base_holds_one_value() {
    let write = |offset| {
        format!("DS_WRITE_B32_gfx9 %0, %0, {offset}, 0, implicit $exec :: (store (s32), addrspace 3)")
    };
    let read = |offsets| {
        format!(
            "%1:vreg_64_align2 = DS_READ2_B32_gfx9 %0, {offsets}, 0, implicit $exec :: (load (s32), addrspace 3), (load (s32), addrspace 3)"
        )
    };
    let has_edge = |lines: &[&str]| {
        edges(&format!("%0:vgpr_32 = IMPLICIT_DEF\n{}", lines.join("\n"))).iter().any(|edge| edge.2 == Memory)
    };
    assert!(!has_edge(&[&write(4), &write(8)]));
    assert!(has_edge(&[&write(4), &write(6)]));
    assert!(!has_edge(&[&write(4), &read("0, 2")]));
    assert!(has_edge(&[&write(8), &read("0, 2")]));
    assert!(has_edge(&[&write(4), "%0 = V_ADD_U32_e32 -4, %0, implicit $exec", &write(8)]));
}

#[test]
fn edges_stay_linear_in_a_huge_region() {
    let access = "%v#:vgpr_32 = GLOBAL_LOAD_DWORD %0, 0, 0, implicit $exec :: (load (s32), addrspace 1)\n";
    let store = "GLOBAL_STORE_DWORD %1, %v#, #0, 0, implicit $exec :: (store (s32), addrspace 1)";
    let bases = "%0:vreg_64_align2 = IMPLICIT_DEF\n%1:vreg_64_align2 = IMPLICIT_DEF\n";
    for body in [repeat(4000, &format!("{access}{store}")), repeat(4000, access) + &repeat(4000, store)] {
        assert!(edges(&format!("{bases}{body}")).len() < 40 * 8000);
    }
}

#[test]
fn depths_heights_and_clusters() {
    let body = "bb.0:
        %0:vreg_64_align2 = IMPLICIT_DEF
        %1:vgpr_32 = GLOBAL_LOAD_DWORD %0, 4, 0, implicit $exec :: (load (s32), addrspace 1)
        %2:vgpr_32 = GLOBAL_LOAD_DWORD %0, 0, 0, implicit $exec :: (load (s32), addrspace 1)
        %3:vgpr_32 = GLOBAL_LOAD_DWORD %0, 2048, 0, implicit $exec :: (load (s32), addrspace 1)
        %4:vgpr_32 = V_ADD_U32_e32 %1, %2, implicit $exec
        S_ENDPGM 0, implicit %4";
    let world = analysed("gfx90a", &kernel("", body));
    let dag = first_dag(&world);
    let load = u32::from(dag.timing(NodeId(1)).latency);
    assert_eq!(dag.depths(), [0, 0, 0, 0, load]);
    assert_eq!(dag.heights(), [load + 1, load + 1, load + 1, 0, 1]);

    assert_eq!(
        dag.nodes().map(|node| dag.next_in_cluster(node)).collect::<Vec<_>>(),
        [None, None, Some(NodeId(1)), None, None]
    );
}
