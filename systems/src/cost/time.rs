//! The engine's estimate of run time.
//!
//! One wave issues a region in order. Slots in which it issues, or waits for the matrix unit, are lost to
//! every wave. Slots in which it waits for a result can be filled by the other waves.

use std::fmt;
use std::ops::{Add, Mul};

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
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:.0} slots busy and {:.0} stalled", self.busy, self.stalled)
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
