//! Loads or stores of neighbouring memory, which share cache lines when they issue together.

use ahash::AHashMap;

use super::alias::{Base, Footprints};
use crate::cost::DagTuning;
use crate::region::{NodeId, RegionCode, Traits};

/// For each node, the next of its cluster in order of address. Empty if there are no clusters.
pub(super) fn find(code: &RegionCode, footprints: &Footprints, tuning: &DagTuning) -> Vec<Option<NodeId>> {
    if footprints.all.len() < 2 {
        return Vec::new();
    }
    // Groups are numbered as they are met, so the result does not depend on the hash.
    let mut groups: AHashMap<(Base, bool), usize> = AHashMap::with_capacity(footprints.all.len());
    let mut members = Vec::with_capacity(footprints.all.len());
    for footprint in &footprints.all {
        if let Some(base) = footprint.base {
            let (is_store, next) = (code.node(footprint.node).traits.contains(Traits::STORE), groups.len());
            members.push((
                *groups.entry((base, is_store)).or_insert(next),
                footprint.bytes[0],
                footprint.node,
            ));
        }
    }
    members.sort_unstable();

    let mut next_in_cluster = vec![None; code.movable];
    let mut bytes = 0;
    for pair in members.windows(2) {
        let [(group, (start, end), node), (next_group, (next_start, next_end), next)] = [pair[0], pair[1]];
        bytes += end - start;
        let fits = bytes.saturating_add(next_end - next_start) <= tuning.max_cluster_bytes;
        if group == next_group && fits && next_start.saturating_sub(end) < tuning.max_cluster_gap_bytes {
            next_in_cluster[node.index()] = Some(next);
        } else {
            bytes = 0;
        }
    }
    next_in_cluster
}
