//! What each cell holds at each read: SSA form, with copies folded away as the values are named.
//!
//! Most reads see the same value on both sides at once. The others become [`Claim`]s.

use super::lanes::Lanes;
use super::live_ins::LiveIns;
use super::program::{Cells, Mover, Operation, Program, Reader, Source, Value};
use crate::lists::Lists;

const NO_NODE: u32 = u32::MAX;

/// That the new function's value equals the old one's, in each lane where that is defined.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub old: Value,
    pub new: Value,
    pub reader: Reader,
}

/// A cell's value on entry to a node where different writes meet.
#[derive(Clone, Copy)]
pub(super) struct Merge {
    pub node: u32,
    first_input: u32,
    end_input: u32,
}

pub(super) struct Values {
    pub merges: Vec<Merge>,
    inputs: Vec<Value>,
    /// Values that a move may have handed on in too few lanes.
    pub moved: Vec<(Value, Mover)>,
    pub claims: Vec<Claim>,
}

impl Values {
    pub fn of(program: &Program, lanes: &Lanes, live_ins: &LiveIns) -> Self {
        let merged = merged_cells(program, lanes, live_ins);
        let mut values =
            Self { merges: Vec::new(), inputs: Vec::new(), moved: Vec::new(), claims: Vec::new() };
        let mut state =
            State { current: vec![Value::UNDEFINED; program.cell_count as usize], log: Vec::new() };
        program.initial.iter().for_each(|&(cell, value)| state.current[cell as usize] = value);
        for (cells, node) in merged.iter().zip(0..) {
            // The entry's first edge is the function's start.
            let edges = lanes.graph.predecessors[node as usize].len() + usize::from(node == 0);
            for &cell in cells {
                let first_input = values.inputs.len();
                values.inputs.resize(first_input + edges, state.current[cell as usize]);
                let end_input = values.inputs.len() as u32;
                values.merges.push(Merge { node, first_input: first_input as u32, end_input });
            }
        }
        values.walk(program, lanes, &merged, state);
        values
    }

    /// A merge's value on each incoming edge. The merges of one node have their edges in the same order.
    pub fn inputs(&self, merge: u32) -> &[Value] {
        let merge = self.merges[merge as usize];
        &self.inputs[merge.first_input as usize..merge.end_input as usize]
    }

    fn walk(&mut self, program: &Program, lanes: &Lanes, merged: &Lists<u32>, mut state: State) {
        let mut edges_seen: Vec<u32> = (0..merged.len()).map(|node| u32::from(node == 0)).collect();
        let mut path: Vec<(u32, usize)> = Vec::new();
        for &node in &lanes.graph.order {
            let parent = lanes.graph.parent(node);
            while let Some((_, mark)) = path.pop_if(|(open, _)| Some(*open) != parent) {
                state.go_back_to(mark);
            }
            path.push((node, state.log.len()));
            for (merge, &cell) in merged.range(node as usize).zip(&merged[node as usize]) {
                state.set(cell as usize, Value::new(Source::Merged, merge as u32));
            }
            for operation in &program.operations[program.nodes[node as usize].clone()] {
                self.run(operation, &mut state);
            }
            for next in lanes.successors[node as usize].iter().map(|&next| next as usize) {
                for (merge, &cell) in merged.range(next).zip(&merged[next]) {
                    let input = self.merges[merge].first_input + edges_seen[next];
                    self.inputs[input as usize] = state.current[cell as usize];
                }
                edges_seen[next] += 1;
            }
        }
    }

    #[inline]
    fn run(&mut self, operation: &Operation, state: &mut State) {
        match *operation {
            Operation::Read { old, new, reader } => {
                for (cell, offset) in old.range().zip(0..) {
                    let new = new.map_or(Value::UNDEFINED, |first| state.current[first as usize + offset]);
                    if state.current[cell] != new {
                        self.claim(state.current[cell], new, reader);
                    }
                }
            }
            Operation::Fill(cells, value) => cells.range().for_each(|cell| state.set(cell, value)),
            Operation::Define(cells, value) => {
                cells.range().zip(0..).for_each(|(cell, part)| state.set(cell, Value { part, ..value }));
            }
            Operation::Copy { to, from } => {
                // The two may overlap.
                for step in 0..to.count {
                    let offset = if to.first < from { step } else { to.count - 1 - step };
                    state.set((to.first + offset) as usize, state.current[(from + offset) as usize]);
                }
            }
            Operation::Narrow(cells, mover) => {
                for cell in cells.range() {
                    self.moved.push((state.current[cell], mover));
                    state.set(cell, Value::new(Source::Moved, self.moved.len() as u32 - 1));
                }
            }
        }
    }

    fn claim(&mut self, old: Value, mut new: Value, reader: Reader) {
        // A move in the reader's own site has missed no lane that is active there.
        while new.source == Source::Moved && !reader.sees_inactive_lanes {
            match self.moved[new.id as usize] {
                (value, mover) if mover.site == reader.site => new = value,
                _ => break,
            }
        }
        if old != new && old != Value::UNDEFINED {
            self.claims.push(Claim { old, new, reader });
        }
    }
}

/// What each cell holds, with a log to go back up the dominator tree by.
struct State {
    current: Vec<Value>,
    log: Vec<(u32, Value)>,
}

impl State {
    #[inline]
    fn set(&mut self, cell: usize, value: Value) {
        self.log.push((cell as u32, std::mem::replace(&mut self.current[cell], value)));
    }

    fn go_back_to(&mut self, mark: usize) {
        self.log.drain(mark..).rev().for_each(|(cell, value)| self.current[cell as usize] = value);
    }
}

#[derive(Clone, Copy)]
struct Usage {
    /// The latest node of the walk that writes the cell.
    writer: u32,
    has_several_writers: bool,
    is_read_from_outside: bool,
    /// Whether some read is not dominated by the latest write of the walk.
    is_read_unwritten: bool,
}

/// Pairs of a cell and a node that writes it, sorted, for the cells that may need a merge.
fn writes_that_meet(program: &Program, lanes: &Lanes) -> Vec<(u32, u32)> {
    let unused = Usage {
        writer: NO_NODE,
        has_several_writers: false,
        is_read_from_outside: false,
        is_read_unwritten: false,
    };
    let (mut usage, mut writes) = (vec![unused; program.cell_count as usize], Vec::new());
    for &node in &lanes.graph.order {
        for operation in &program.operations[program.nodes[node as usize].clone()] {
            let (read, written) = match *operation {
                Operation::Read { old, new, .. } => {
                    ([Some(old), new.map(|first| Cells { first, ..old })], None)
                }
                Operation::Copy { to, from } => ([Some(Cells { first: from, ..to }), None], Some(to)),
                Operation::Fill(cells, _) | Operation::Define(cells, _) => ([None, None], Some(cells)),
                Operation::Narrow(..) => continue,
            };
            for cells in read.into_iter().flatten() {
                for usage in usage[cells.range()].iter_mut().filter(|usage| usage.writer != node) {
                    usage.is_read_from_outside = true;
                    usage.is_read_unwritten = usage.is_read_unwritten
                        || usage.writer == NO_NODE
                        || !lanes.graph.dominates(usage.writer, node);
                }
            }
            for cell in written.map_or(0..0, Cells::range) {
                let usage = &mut usage[cell];
                if usage.writer != node {
                    usage.has_several_writers |= usage.writer != NO_NODE;
                    usage.writer = node;
                    writes.push((cell as u32, node));
                }
            }
        }
    }
    writes.retain(|&(cell, _)| {
        let usage = usage[cell as usize];
        usage.is_read_unwritten || usage.is_read_from_outside && usage.has_several_writers
    });
    writes.sort_unstable();
    writes
}

/// For each node, the cells that have a merge there: on the iterated dominance frontier of their writes.
fn merged_cells(program: &Program, lanes: &Lanes, live_ins: &LiveIns) -> Lists<u32> {
    let (frontiers, count) = (lanes.graph.frontiers(), lanes.successors.len());
    let writes = if frontiers.items().is_empty() { Vec::new() } else { writes_that_meet(program, lanes) };
    let mut last_cell = vec![u32::MAX; count];
    let (mut merges, mut pending) = (Vec::new(), Vec::new());
    for (cell, node) in writes {
        pending.push(node);
        while let Some(node) = pending.pop() {
            for &join in &frontiers[node as usize] {
                if std::mem::replace(&mut last_cell[join as usize], cell) != cell {
                    pending.push(join);
                    // A register that the block does not list is lost before anything could read it.
                    if program.new_place(cell).is_none_or(|place| live_ins.listed[join as usize].meets(place))
                    {
                        merges.push((join as usize, cell));
                    }
                }
            }
        }
    }
    Lists::grouped(count, merges.iter().copied())
}
