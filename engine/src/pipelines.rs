//! The standard pipelines, each a flat list of systems.

use crate::Pipeline;

impl Pipeline {
    /// Reads and writes, and changes nothing.
    pub fn none() -> Self {
        Self::default()
    }

    /// Ends vector registers' live ranges early in divergent if/else and waterfall loops, on SSA form.
    pub fn vgpr_live_ranges() -> Self {
        use wavelift_systems::{flow, stage, vgpr_live_range};
        Self::default()
            .then("require-ssa", stage::require_ssa)
            .then("flow-graph", flow::build_flow_graph)
            .then("dominators", flow::find_dominators)
            .then("loops", flow::find_loops)
            .then("forks", vgpr_live_range::find_forks)
            .then("vector-reads", vgpr_live_range::collect_reads)
            .then("choose-splits", vgpr_live_range::choose_splits)
            .then("split-live-ranges", vgpr_live_range::split_live_ranges)
    }
}
