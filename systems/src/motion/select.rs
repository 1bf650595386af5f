//! Keeping only the moves that are needed.
//!
//! A cut frees all that it can, though a few registers may be enough, and every move costs some freedom to
//! hide latency. So the moves fall into *trees*, which share no dependence and no value that they shorten.
//! Each can be made without the others. The cheapest for each register go first, as long as they relieve a
//! border that is still tight, and overfill no other.

use wavelift_components::{File, Pressure};

use super::dependences::WriteId;
use super::freedom::Freedom;
use super::slots::SlotId;
use crate::cost::{Timing, Tuning};
use crate::lists::Lists;
use crate::points::Position;
use crate::pressure::Headroom;
use crate::sets::DisjointSets;

/// From this border on, so many more registers of a file are live.
type Step = (File, SlotId, i32);

struct Tree {
    instructions: Vec<Position>,
    /// In order.
    steps: Vec<Step>,
    cost: f32,
}

/// The positions of the instructions that are to move, in order.
pub(super) fn needed_moves(freedom: &Freedom, limit: Pressure) -> Vec<Position> {
    let (slots, tuning) = (freedom.slots, freedom.linear.world.resource::<Tuning>());
    let free = |file| {
        (0..slots.count()).map(move |border| (limit - slots.pressure_around(SlotId::new(border)))[file])
    };
    let mut headroom = File::ALL.map(|file| Headroom::new(free(file)));
    let score = |tree: Tree| {
        let relief = tree.relief(&headroom, tuning.prices.excess);
        (relief > 0).then(|| (tree.cost / relief as f32, tree))
    };
    let mut scored: Vec<_> = trees(freedom, tuning).into_iter().filter_map(score).collect();
    scored.sort_by(|one, other| one.0.total_cmp(&other.0));
    let mut moves = Vec::new();
    for (_, tree) in scored {
        if tree.relief(&headroom, tuning.prices.excess) > 0 {
            tree.stretches().for_each(|(file, borders, added)| headroom[file as usize].add(borders, -added));
            moves.extend(tree.instructions);
        }
    }
    moves.sort_unstable();
    moves
}

impl Tree {
    /// Each stretch of borders at which the tree changes a file's pressure, and by how much.
    fn stretches(&self) -> impl Iterator<Item = (File, std::ops::Range<usize>, i32)> {
        let stretches = self.steps.windows(2).scan(0, |added, pair| {
            *added += pair[0].2;
            Some((pair[0].0, pair[0].1.index()..pair[1].1.index(), *added))
        });
        stretches.filter(|(_, borders, added)| *added != 0 && !borders.is_empty())
    }

    /// The most excess that it removes anywhere in each file, less the most that it adds.
    fn relief(&self, headroom: &[Headroom; 3], weights: Pressure) -> i32 {
        let (mut removed, mut caused) = (Pressure::ZERO, Pressure::ZERO);
        for (file, borders, added) in self.stretches() {
            let free = headroom[file as usize].least_in(borders);
            removed[file] = removed[file].max((-added).min(-free));
            caused[file] = caused[file].max(added.min(added - free));
        }
        (removed - caused).weighed(weights)
    }
}

fn trees(freedom: &Freedom, tuning: &Tuning) -> Vec<Tree> {
    let Freedom { linear, slots, dependences, spans } = freedom;
    let moves = |position: &Position| spans[*position as usize].choice() != spans[*position as usize].home;
    let moved: Vec<_> = (0..linear.len()).filter(moves).collect();
    let mut sets = DisjointSets::new(linear.len() as usize);
    let mut touched: Vec<WriteId> = Vec::new();
    for &position in &moved {
        let earlier = dependences.predecessors[position as usize].iter().copied().filter(moves);
        earlier.for_each(|earlier| sets.unite(position as usize, earlier as usize));
        touched.extend(
            dependences.written_at(position).chain(dependences.reads[position as usize].iter().copied()),
        );
    }
    touched.sort_unstable();
    touched.dedup();

    let mut steps: Vec<(Position, Step)> = Vec::new();
    for id in touched {
        let (write, readers) = (dependences.write(id), &dependences.readers[id.index()]);
        let Some(file) = write.file else { continue };
        let (writer, held) = (spans[write.position as usize], freedom.slot_held_until(write));
        let ends =
            readers.iter().map(|&reader| (spans[reader as usize].home, spans[reader as usize].choice()));
        let start = (writer.home.max(held), writer.choice().max(held));
        let (old_end, new_end) = ends.fold(start, |ends, read| (ends.0.max(read.0), ends.1.max(read.1)));
        let decides = |reader: &Position| {
            let span = spans[*reader as usize];
            moves(reader) && span.home.max(span.choice()) > old_end.min(new_end)
        };
        let mut owners =
            Some(write.position).filter(moves).into_iter().chain(readers.iter().copied().filter(decides));
        let Some(owner) = owners.next() else { continue };
        owners.for_each(|other| sets.unite(owner as usize, other as usize));
        let changes = [(writer.home, -1), (old_end, 1), (writer.choice(), 1), (new_end, -1)];
        steps.extend(changes.map(|(border, added)| (owner, (file, border, added))));
    }

    let roots: Vec<_> = (0..linear.len() as usize).map(|position| sets.find(position)).collect();
    let members =
        Lists::grouped(roots.len(), moved.iter().map(|&position| (roots[position as usize], position)));
    let steps =
        Lists::grouped(roots.len(), steps.iter().map(|&(owner, step)| (roots[owner as usize], Some(step))));
    let cost = |&position: &Position| {
        let (span, timing) =
            (spans[position as usize], Timing::of(linear.target, linear.node(position).opcode));
        let [old, new] = [span.home, span.choice()].map(|slot| linear.frequencies[slots[slot].block]);
        let wait = if timing.is_long() {
            f32::from(timing.latency) * tuning.motion.wait_for_moved_load
        } else {
            0.0
        };
        f32::from(timing.issue) * (new - old) + (wait + tuning.motion.least_cost) * new
    };
    let tree = |(instructions, steps): (&[Position], &[Option<Step>])| {
        let mut steps: Vec<_> = steps.iter().flatten().copied().collect();
        steps.sort_unstable();
        Tree { instructions: instructions.to_vec(), steps, cost: instructions.iter().map(cost).sum() }
    };
    members.iter().zip(steps.iter()).filter(|(instructions, _)| !instructions.is_empty()).map(tree).collect()
}
