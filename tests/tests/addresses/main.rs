//! Where memory instructions read and write: the DAG, the checker and the interpreter against LLVM's assembler.

mod assembler;
mod fields;
mod instance;
mod special;

use wavelift::Pipeline;
use wavelift::components::ReadFunction;
use wavelift::systems::check::{Snapshot, compare};
use wavelift::systems::dag::{Dag, EdgeKind};
use wavelift::systems::region::RegionMap;
use wavelift_tests::mir::load;

/// What becomes of a kernel's two accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Verdict {
    dag_orders_them: bool,
    checker_refuses_swap: bool,
}

impl Verdict {
    const ORDERED: Self = Self { dag_orders_them: true, checker_refuses_swap: true };
    const FREE: Self = Self { dag_orders_them: false, checker_refuses_swap: false };
}

/// `swapped` is `kernel` with its two accesses the other way round.
#[track_caller]
fn verdict(gpu: &str, kernel: &str, swapped: &str) -> Verdict {
    let mut world = load(gpu, kernel);
    let proof = compare(&Snapshot::of(&world), &Snapshot::of(&load(gpu, swapped)));
    if let Err(violation) = &proof {
        assert!(violation.message.contains("may touch the same memory"), "{violation}\n{kernel}");
    }
    Pipeline::dag().run(&mut world);
    let has_memory_edge = |dag: &Dag| {
        dag.nodes().flat_map(|node| dag.predecessors(node)).any(|edge| edge.kind == EdgeKind::Memory)
    };
    let mut regions = world.resource::<RegionMap>().entities().iter();
    Verdict {
        dag_orders_them: regions.any(|&region| has_memory_edge(world.component(region))),
        checker_refuses_swap: proof.is_err(),
    }
}
