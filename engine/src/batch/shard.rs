//! Splitting a batch between machines.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::str::FromStr;

use super::{Batch, Job};

/// Part `K` of `N`, counted from 1, written `K/N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(number, count): (&str, &str)| number.parse().ok().zip(count.parse().ok());
        match text.split_once('/').and_then(parse) {
            Some((number, count)) if (1..=count).contains(&number) => Ok(Self { number, count }),
            _ => Err("expected K/N, with K from 1 to N"),
        }
    }
}

impl Batch {
    /// Keeps one shard's jobs.
    ///
    /// Files are dealt out largest first, each to the shard with the fewest bytes so far. That depends
    /// on their names and sizes alone, so machines that see the same files agree. In place, other shards
    /// change the sizes, so only the names count.
    pub fn keep_shard(&mut self, shard: Shard) {
        let weight = |job: &Job| if self.in_place { 1 } else { job.bytes };
        let mut order: Vec<usize> = (0..self.jobs.len()).collect();
        order.sort_by_key(|&index| {
            let job = &self.jobs[index];
            (Reverse(weight(job)), &job.name, &job.input)
        });
        let mut loads: BinaryHeap<_> =
            (1..=shard.count.min(order.len())).map(|number| Reverse((0, number))).collect();
        let mut is_kept = vec![false; order.len()];
        for index in order {
            let Some(Reverse((bytes, number))) = loads.pop() else { break };
            is_kept[index] = number == shard.number;
            loads.push(Reverse((bytes + weight(&self.jobs[index]).max(1), number)));
        }
        let mut is_kept = is_kept.into_iter();
        self.retain(|_| is_kept.next() == Some(true));
    }
}
