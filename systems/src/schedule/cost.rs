//! The engine's estimate of run time.
//!
//! One wave issues a region in order. Slots in which it issues, or waits for the matrix unit, are lost to
//! every wave. Slots in which it waits for a result can be filled by the other waves.

use std::ops::{Add, Mul};

use crate::dag::Dag;
use crate::region::NodeId;

/// The share of a result's latency that counts when it is still under way at the end of its region.
const EXIT_WAIT_SHARE: f32 = 0.5;

/// The slots that one wave takes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Slots that no other wave can use.
    pub busy: f32,
    /// Slots spent waiting for results.
    pub stalled: f32,
}

impl Cost {
    /// The slots for each wave when this many share the SIMD.
    pub fn with_waves(self, waves: u32) -> f32 {
        self.busy + self.stalled / waves.max(1) as f32
    }

    /// The cost of a region in `order`.
    pub(super) fn of(dag: &Dag, order: &[NodeId]) -> Self {
        let mut issued = vec![0u32; dag.len()];
        let (mut now, mut matrix_free, mut stalled, mut done) = (0u32, 0, 0, 0);
        for &node in &order[..dag.len()] {
            let arrivals =
                dag.predecessors(node).iter().map(|edge| issued[edge.node.index()] + u32::from(edge.latency));
            let (timing, mut ready) = (dag.timing(node), arrivals.fold(now, u32::max));
            if timing.matrix > 0 {
                now = now.max(matrix_free);
                ready = ready.max(now);
                matrix_free = ready + u32::from(timing.matrix);
            }
            stalled += ready - now;
            issued[node.index()] = ready;
            done = done.max(ready + u32::from(dag.exit_latency(node)));
            now = ready + u32::from(timing.issue);
        }
        Self {
            busy: (now - stalled) as f32 + (order.len() - dag.len()) as f32,
            stalled: stalled as f32 + EXIT_WAIT_SHARE * done.saturating_sub(now) as f32,
        }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { busy: self.busy + other.busy, stalled: self.stalled + other.stalled }
    }
}

impl Mul<f32> for Cost {
    type Output = Self;

    fn mul(self, times: f32) -> Self {
        Self { busy: self.busy * times, stalled: self.stalled * times }
    }
}
