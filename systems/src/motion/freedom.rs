//! How far each instruction may move.
//!
//! Its sites are a stretch of one path of the tree of slots, from `early` down to `late`. The path of an
//! instruction that moves down is the start of those of its successors, so one that comes first in linear
//! order also dominates. Both ends rise along every dependence, so neither bound ever leaves another
//! instruction without a site.

use wavelift_components::target::{Opcode, OpcodeFlags, OpcodeRoles, opcode};
use wavelift_components::{File, MemoryFacts};

use super::dependences::{Dependences, Write};
use super::slots::{HINTS, Scope, SlotId, Slots};
use crate::cost::Tuning;
use crate::dag::accesses_may_alias;
use crate::placement::LinearCode;
use crate::placement::purity::{self, Needs};
use crate::points::Position;
use crate::region::{Node, Traits};

/// How many sites are asked whether `$scc` is free, before an instruction settles for less.
const MAX_SCC_TRIES: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub early: SlotId,
    pub late: SlotId,
    /// Where it stands now. It may lie outside the two, once a cut has moved the instruction.
    pub home: SlotId,
    writes_scc: bool,
}

impl Span {
    /// The site that is nearest to home.
    #[inline]
    pub fn choice(&self) -> SlotId {
        self.home.clamp(self.early, self.late)
    }
}

pub(super) struct Freedom<'a, 'w> {
    pub linear: &'a LinearCode<'w>,
    pub slots: &'a Slots,
    pub dependences: &'a Dependences,
    /// By position.
    pub spans: Vec<Span>,
}

/// The sorted positions that instructions of each kind cannot pass.
#[derive(Default)]
struct Walls {
    for_all: Vec<Position>,
    for_loads: Vec<Position>,
    stores: Vec<Position>,
}

impl<'a, 'w> Freedom<'a, 'w> {
    pub fn of(linear: &'a LinearCode<'w>, slots: &'a Slots, dependences: &'a Dependences) -> Self {
        let fixed = |home| Span { early: home, late: home, home, writes_scc: false };
        let spans = (0..linear.len()).map(|position| fixed(slots.at(position))).collect();
        let (mut freedom, walls) = (Self { linear, slots, dependences, spans }, Walls::of(linear));
        let mut tops: Vec<_> = freedom.spans.iter().map(|span| span.home).collect();
        for position in (0..linear.len()).rev() {
            if let Some((needs, scope)) = freedom.scope(position) {
                let (first, last) = walls.around(linear, position, needs);
                let (first, last) = (slots.at(first), slots.at(last));
                let span = &mut freedom.spans[position as usize];
                span.writes_scc = needs.contains(Needs::FREE_SCC);
                // A load must not run where it would not have.
                let upwards = if needs.contains(Needs::MEMORY) { Scope::SamePaths } else { scope };
                tops[position as usize] = slots.top(span.home, upwards).max(first);
                freedom.sink(position, scope, last);
            }
        }
        for (top, position) in tops.into_iter().zip(0..) {
            let span = &mut freedom.spans[position as usize];
            if top < span.home {
                span.early = SlotId(0);
                freedom.start_from(position, top);
            }
        }
        freedom
    }

    /// The slot until which a value lives wherever its readers go.
    pub fn slot_held_until(&self, write: &Write) -> SlotId {
        match write.held_until {
            held if held > write.position => self.slots.at(held.min(self.linear.len() - 1)),
            _ => SlotId(0),
        }
    }

    /// What an instruction needs and where it may go; `None` if it stays.
    fn scope(&self, position: Position) -> Option<(Needs, Scope)> {
        let (linear, home) = (self.linear, self.slots.at(position));
        let (region, node) = linear.place(position);
        let needs =
            self.slots[home].is_site.then(|| purity::needs_to_move(linear.codes[region.index()], node))??;
        let (mut scope, mut is_used) = (Scope::Loop, false);
        for id in self.dependences.written_at(position) {
            let (write, readers) = (self.dependences.write(id), &self.dependences.readers[id.index()]);
            let is_read_below =
                || readers.iter().all(|&reader| self.slots.is_below(self.slots.at(reader), home));
            is_used |= write.is_merged || !readers.is_empty();
            if write.is_merged {
                scope = Scope::SamePaths;
            } else if needs.contains(Needs::LANES)
                && write.file.is_some()
                && !(write.is_read_by_lane && is_read_below())
            {
                scope = scope.max(Scope::SameLanes);
            }
        }
        // A copy from a vector register to a scalar one picks an active lane.
        let is_vector = |write| self.dependences.write(write).file.is_some_and(|file| file != File::Sgpr);
        let picks_lane = !needs.contains(Needs::LANES)
            && self.dependences.reads[position as usize].iter().copied().any(is_vector);
        (is_used && !picks_lane && !needs.contains(Needs::EXEC)).then_some((needs, scope))
    }

    /// Sets the latest site: above those of all successors, and not after `last`.
    fn sink(&mut self, position: Position, scope: Scope, last: SlotId) {
        let (slots, home) = (self.slots, self.spans[position as usize].home);
        let mut common = None;
        for &next in &self.dependences.successors[position as usize] {
            let site = slots.site_of(self.spans[next as usize].late).filter(|&site| site > home);
            common = site.and_then(|site| slots.nearest_common(site, common.unwrap_or(site)));
            if common.is_none_or(|common| common <= home) {
                return;
            }
        }
        if let Some(common) = common.filter(|&common| slots.is_below(common, home)) {
            let lowest = slots.lowest_in_scope(common, home, scope);
            self.spans[position as usize].late = self.last_site(position, lowest, last);
        }
    }

    /// Whether `$scc` is free where an instruction would stand in a site, if it needs that.
    fn admits(&self, span: &Span, site: SlotId) -> bool {
        let slot = &self.slots[site];
        let position = if site < span.home { slot.positions.end } else { slot.positions.start };
        !span.writes_scc || site == span.home || self.linear.is_scc_dead(slot.block, position)
    }

    /// A late site for an instruction, at or above `from` and not after `bound`.
    fn last_site(&self, position: Position, from: SlotId, bound: SlotId) -> SlotId {
        let span = &self.spans[position as usize];
        let above = |site: &SlotId| self.slots.last_until(*site, SlotId(site.0.checked_sub(1)?));
        let sites = std::iter::successors(self.slots.last_until(from, bound), above).take(MAX_SCC_TRIES);
        let fallback = if span.home <= bound.min(from) { span.home.max(span.early) } else { span.early };
        sites.take_while(|&site| site > fallback).find(|&site| self.admits(span, site)).unwrap_or(fallback)
    }

    /// Keeps an instruction at or before `bound`, and before its successors.
    pub fn end_by(&mut self, position: Position, bound: SlotId) {
        let successors = self.dependences.successors[position as usize].iter();
        let bound = successors.map(|&next| self.spans[next as usize].late).fold(bound, SlotId::min);
        let late = self.spans[position as usize].late;
        if bound < late {
            self.spans[position as usize].late = self.last_site(position, late, bound);
        }
    }

    /// Keeps an instruction at or after `bound`, and after its predecessors.
    pub fn start_from(&mut self, position: Position, bound: SlotId) {
        let predecessors = self.dependences.predecessors[position as usize].iter();
        let bound = predecessors.map(|&earlier| self.spans[earlier as usize].early).fold(bound, SlotId::max);
        let span = self.spans[position as usize];
        if bound > span.early || span.early == SlotId(0) {
            let below = |site: &SlotId| Some(self.slots.first_from(span.late, SlotId(site.0 + 1)));
            let sites = std::iter::successors(Some(self.slots.first_from(span.late, bound)), below);
            let fallback = if span.home >= bound { span.home.min(span.late) } else { span.late };
            let mut sites = sites.take(MAX_SCC_TRIES).take_while(|&site| site < fallback);
            self.spans[position as usize].early =
                sites.find(|&site| self.admits(&span, site)).unwrap_or(fallback);
        }
    }
}

impl Walls {
    fn of(linear: &LinearCode) -> Self {
        let mut walls = Self::default();
        for (position, node) in (0..linear.len()).map(|position| (position, linear.node(position))) {
            if is_wall(node) {
                walls.for_all.push(position);
            } else if node.traits.contains(Traits::BARRIER) {
                walls.for_loads.push(position);
            } else if node.traits.contains(Traits::STORE) {
                walls.stores.push(position);
            }
        }
        walls
    }

    /// The nearest positions that an instruction cannot pass, or else the function's first and last.
    fn around(&self, linear: &LinearCode, position: Position, needs: Needs) -> (Position, Position) {
        let (node, mut bounds) = (linear.node(position), (0, linear.len() - 1));
        let mut narrow = |(first, last): (Option<&Position>, Option<&Position>)| {
            bounds = (*first.unwrap_or(&0).max(&bounds.0), *last.unwrap_or(&bounds.1).min(&bounds.1));
        };
        narrow(neighbours(&self.for_all, position));
        if needs.contains(Needs::MODE) {
            narrow(neighbours(&linear.mode_writes, position));
        }
        if node.traits.contains(Traits::LOAD) {
            narrow(neighbours(&self.for_loads, position));
            let facts: &MemoryFacts = linear.world.resource();
            let most = linear.world.resource::<Tuning>().motion.max_stores_passed;
            let stops = |&(passed, &store): &(usize, &Position)| {
                passed == most || accesses_may_alias(facts, node.accesses, linear.node(store).accesses)
            };
            let (earlier, later) =
                self.stores.split_at(self.stores.partition_point(|&store| store < position));
            let (first, last) =
                (earlier.iter().rev().enumerate().find(stops), later.iter().enumerate().find(stops));
            narrow((first.map(|found| found.1), last.map(|found| found.1)));
        } else if needs.contains(Needs::VALID_ADDRESS) {
            narrow((Some(&position), None));
        }
        bounds
    }
}

fn neighbours(sorted: &[Position], position: Position) -> (Option<&Position>, Option<&Position>) {
    let (earlier, later) = sorted.split_at(sorted.partition_point(|&other| other < position));
    (earlier.last(), later.first())
}

/// Whether nothing moves past an instruction: a call, a label, a hint, or a change to how registers are named.
fn is_wall(node: &Node) -> bool {
    node.traits.intersects(HINTS | Traits::CLOBBERS)
        || node.opcode.flags().intersects(OpcodeFlags::CALL | OpcodeFlags::LABEL)
        || node.opcode.roles().intersects(OpcodeRoles::STARTS_INDEXING | OpcodeRoles::ENDS_INDEXING)
        || [opcode!("SCHED_BARRIER"), Opcode::BUNDLE, Opcode::INLINEASM_BR].contains(&node.opcode)
}
