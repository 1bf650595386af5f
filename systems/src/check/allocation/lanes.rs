//! The paths that a single lane takes. A vector instruction does nothing in a lane that is switched off.
//!
//! A lane that is switched off goes on by the edge that the wave would take if all were: around the body of
//! a branch, or out of a loop. It is *idle* from where it is switched off until the next write of `$exec` that
//! switches lanes on, which may be some blocks further if LLVM has merged two joins. Where no lane is idle,
//! all the lanes whose path leads there are active, and a move is what it seems.
//!
//! A waterfall loop has no edge for its waiting lanes. Its head is split where it picks the lanes to serve, and
//! gets one from there back to its start.

use wavelift_components::target::{Opcode, OpcodeFlags, OpcodeRoles, OperandName, PhysReg, opcode};

use crate::check::graph::Graph;
use crate::check::snapshot::{Snapshot, Step};
use crate::check::traits::Traits;
use crate::lists::Lists;

/// They write `$exec`, but no lane that they switch off ever comes back.
const WITHOUT_RETURN: [&str; 4] = ["SI_KILL", "SI_DEMOTE", "SI_INIT_EXEC", "SI_EARLY_TERMINATE"];
/// They read or pass on lanes that are switched off.
const IGNORING_EXEC: [&str; 4] = ["V_READLANE", "V_WRITELANE", "V_PERMLANE", "DS_BPERMUTE_FI"];

/// The scope of the whole function.
const OUTERMOST: u32 = 0;

/// A run of a node's instructions in which `$exec` does not change.
#[derive(Clone, Copy, Debug)]
pub(super) struct Site {
    pub node: u32,
    pub has_idle_lanes: bool,
}

/// What a write of `$exec` does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Switch {
    Off,
    On,
    /// Restores a mask if lanes are idle, and else sets a narrower one.
    Either,
}

/// Nodes are the blocks, by their place in the layout, and then the second parts of waterfall heads.
pub(super) struct Lanes {
    pub successors: Lists<u32>,
    pub graph: Graph,
    pub sites: Vec<Site>,
    /// By step.
    site_of: Vec<u32>,
    /// By block: its first site and its last.
    pub ends: Vec<(u32, u32)>,
    /// By node: the innermost divergent branch or loop around it, named by one more than its first node.
    scopes: Vec<u32>,
    /// By node: the scope around the one that it opens.
    outer_scopes: Vec<u32>,
    /// By node: whether it starts a loop whose lanes become fewer.
    is_divergent_header: Vec<bool>,
}

/// How a block treats `$exec`.
#[derive(Clone, Default)]
struct BlockPlan {
    switches: Vec<(u32, Switch)>,
    /// The successor for active lanes, if the block ends in a test of `$exec`.
    active_successor: Option<u32>,
    /// The step that picks a waterfall loop's lanes, and the loop's header.
    pick: Option<(u32, u32)>,
    has_idle_lanes: bool,
}

impl BlockPlan {
    fn of(code: &Snapshot, block: usize) -> Self {
        let mut plan = Self::default();
        for index in code.blocks[block].steps.clone().filter(|&index| code.steps[index].is(Traits::BOUNDARY))
        {
            let step = &code.steps[index];
            plan.switches.extend(switch(code, step).map(|switch| (index as u32, switch)));
            let target = code.slots_of(step).first().and_then(|slot| slot.number()).map(|to| to as u32);
            if step.opcode() == opcode!("S_CBRANCH_EXECNZ") || step.opcode() == opcode!("SI_WATERFALL_LOOP") {
                plan.active_successor = target;
            } else if step.opcode() == opcode!("S_CBRANCH_EXECZ") {
                plan.active_successor = code.successors[block].iter().copied().find(|&to| Some(to) != target);
            }
        }
        // A terminator that moves a mask opens no branch unless a test of `$exec` follows it.
        if let Some((step, switch)) = plan.switches.last_mut().filter(|_| plan.active_successor.is_none())
            && code.step(*step).opcode().roles().contains(OpcodeRoles::MOVE)
        {
            *switch = Switch::Either;
        }
        plan
    }

    /// Whether lanes are idle after a switch. Those that wait in a waterfall loop have left by their own edge.
    fn after(&self, (step, switch): (u32, Switch), has_idle_lanes: bool) -> bool {
        match switch {
            _ if self.pick.is_some_and(|pick| pick.0 == step) => has_idle_lanes,
            Switch::Off => true,
            Switch::On => false,
            Switch::Either => !has_idle_lanes,
        }
    }

    fn ends_with_idle_lanes(&self) -> bool {
        self.switches.iter().fold(self.has_idle_lanes, |idle, &switch| self.after(switch, idle))
    }
}

fn switch(code: &Snapshot, step: &Step) -> Option<Switch> {
    let (opcode, roles) = (step.opcode(), step.opcode().roles());
    let mut written = code.slots_of(step).iter().filter(|slot| slot.is_write());
    // A callee or inline assembly must leave `$exec` as it found it.
    if !written.any(|slot| slot.physical().is_some_and(PhysReg::is_exec))
        || opcode == Opcode::INLINEASM
        || opcode.flags().contains(OpcodeFlags::CALL)
        || WITHOUT_RETURN.iter().any(|family| opcode.name().starts_with(family))
    {
        None
    } else if roles.contains(OpcodeRoles::OR) {
        Some(Switch::On)
    } else if roles.contains(OpcodeRoles::MOVE) && !step.is(Traits::TERMINATOR) {
        Some(Switch::Either)
    } else {
        Some(Switch::Off)
    }
}

/// Whether a step may see what its operands hold in lanes that are switched off.
#[inline]
pub(super) fn reads_inactive_lanes(code: &Snapshot, step: &Step) -> bool {
    let opcode = step.opcode();
    if !step.is(Traits::CROSS_LANE) {
        return false;
    }
    if !opcode.flags().contains(OpcodeFlags::DPP) {
        return IGNORING_EXEC.iter().any(|family| opcode.name().starts_with(family));
    }
    // Where there is a bit for fetching inactive lanes, it comes last.
    let last = opcode.operand_count().saturating_sub(1);
    ![OperandName::BoundCtrl, OperandName::BankMask]
        .iter()
        .any(|&name| opcode.operand_index(name) == Some(last))
        && code.slots_of(step).get(last).and_then(|slot| slot.number()) != Some(0)
}

impl Lanes {
    pub fn of(code: &Snapshot) -> Self {
        let mut plans: Vec<_> = (0..code.blocks.len()).map(|block| BlockPlan::of(code, block)).collect();
        let mut lanes = Self {
            successors: code.successors.clone(),
            graph: Graph::of(&code.successors),
            sites: Vec::new(),
            site_of: Vec::with_capacity(code.steps.len()),
            ends: Vec::new(),
            scopes: Vec::new(),
            outer_scopes: Vec::new(),
            is_divergent_header: Vec::new(),
        };
        find_picks(code, &lanes.graph, &mut plans);
        spread_idle_lanes(code, &mut plans);
        lanes.make_sites(code, &plans);
        lanes.split_heads(code, &plans);
        lanes.find_scopes(&plans);
        lanes
    }

    fn make_sites(&mut self, code: &Snapshot, plans: &[BlockPlan]) {
        let mut next_node = plans.len() as u32;
        for (plan, block) in plans.iter().zip(0..) {
            let (first, mut site) =
                (self.sites.len() as u32, Site { node: block, has_idle_lanes: plan.has_idle_lanes });
            for &(step, switch) in &plan.switches {
                self.site_of.resize(step as usize + 1, self.sites.len() as u32);
                self.sites.push(site);
                site.has_idle_lanes = plan.after((step, switch), site.has_idle_lanes);
                if plan.pick.is_some_and(|pick| pick.0 == step) {
                    (site.node, next_node) = (next_node, next_node + 1);
                }
            }
            self.site_of.resize(code.blocks[block as usize].steps.end, self.sites.len() as u32);
            self.ends.push((first, self.sites.len() as u32));
            self.sites.push(site);
        }
    }

    fn split_heads(&mut self, code: &Snapshot, plans: &[BlockPlan]) {
        if plans.iter().all(|plan| plan.pick.is_none()) {
            return;
        }
        self.successors.clear();
        for (block, plan) in plans.iter().enumerate() {
            match plan.pick {
                Some((_, header)) => self.successors.push_list([self.last_node(block), header]),
                None => self.successors.push_list(code.successors[block].iter().copied()),
            }
        }
        for block in (0..plans.len()).filter(|&block| plans[block].pick.is_some()) {
            self.successors.push_list(code.successors[block].iter().copied());
        }
        self.graph = Graph::of(&self.successors);
    }

    fn last_node(&self, block: usize) -> u32 {
        self.sites[self.ends[block].1 as usize].node
    }

    fn find_scopes(&mut self, plans: &[BlockPlan]) {
        let count = self.successors.len();
        self.is_divergent_header = vec![false; count];
        let (mut is_body, mut closed_loop) = (vec![false; count], vec![None; count]);
        for (block, plan) in plans.iter().enumerate() {
            let node = self.last_node(block);
            is_body[node as usize] |= plan.pick.is_some();
            match plan.active_successor.filter(|_| plan.ends_with_idle_lanes()) {
                Some(header) if self.graph.dominates(header, node) => {
                    self.is_divergent_header[header as usize] = true;
                    closed_loop[node as usize] = Some(header);
                }
                Some(body) => is_body[body as usize] = true,
                None => {}
            }
        }
        (self.scopes, self.outer_scopes) = (vec![OUTERMOST; count], vec![OUTERMOST; count]);
        // The scope of a divergent loop's exit, by its header.
        let mut around = vec![OUTERMOST; count];
        for &node in &self.graph.order {
            let outer =
                self.graph.parent(node).map_or(OUTERMOST, |parent| match closed_loop[parent as usize] {
                    Some(header) => around[header as usize],
                    None => self.scopes[parent as usize],
                });
            let index = node as usize;
            let opens = is_body[index] || self.is_divergent_header[index];
            (self.scopes[index], self.outer_scopes[index]) = (if opens { node + 1 } else { outer }, outer);
            // A loop that is also the body of a branch ends within that.
            around[index] = if is_body[index] { node + 1 } else { outer };
        }
    }

    #[inline]
    pub fn site_of(&self, step: u32) -> u32 {
        self.site_of[step as usize]
    }

    #[inline]
    pub fn site(&self, site: u32) -> Site {
        self.sites[site as usize]
    }

    /// Whether some lanes of the function may be switched off at a site.
    #[inline]
    pub fn is_narrowed(&self, site: u32) -> bool {
        self.site(site).has_idle_lanes || self.scopes[self.site(site).node as usize] != OUTERMOST
    }

    /// Whether the lanes that are active at `site` are all active at `bound`.
    pub fn is_within(&self, site: u32, bound: u32) -> bool {
        let inner = self.scopes[self.site(site).node as usize];
        site == bound || self.is_scope_within(inner, bound)
    }

    /// The same for all the lanes that have ever come to `node` since they entered its scope.
    pub fn is_merge_within(&self, node: u32, bound: u32) -> bool {
        let scopes = if self.is_divergent_header[node as usize] { &self.outer_scopes } else { &self.scopes };
        self.is_scope_within(scopes[node as usize], bound)
    }

    fn is_scope_within(&self, inner: u32, bound: u32) -> bool {
        let outer = |&scope: &u32| scope.checked_sub(1).map(|node| self.outer_scopes[node as usize]);
        let Site { node, has_idle_lanes } = self.site(bound);
        !has_idle_lanes
            && std::iter::successors(Some(inner), outer).any(|scope| scope == self.scopes[node as usize])
    }
}

/// A waterfall loop's latch hands `$exec` over to other lanes. Those are the ones that the first write of `$exec`
/// on the way from its header has switched off without a branch.
fn find_picks(code: &Snapshot, graph: &Graph, plans: &mut [BlockPlan]) {
    for &latch in &graph.order {
        let plan = &plans[latch as usize];
        let Some((header, &(last, Switch::Off))) = plan.active_successor.zip(plan.switches.last()) else {
            continue;
        };
        let hands_over = code.step(last).opcode().roles().intersects(OpcodeRoles::XOR | OpcodeRoles::MOVE);
        if !hands_over || !graph.dominates(header, latch) {
            continue;
        }
        let above = |&block: &u32| graph.parent(block).filter(|_| block != header);
        let picks = std::iter::successors(Some(latch), above).filter_map(|block| {
            let plan = &plans[block as usize];
            let is_pick = |&&(step, switch): &&(u32, Switch)| {
                let has_branch =
                    plan.active_successor.is_some() && plan.switches.last() == Some(&(step, switch));
                switch == Switch::Off && !has_branch
            };
            Some((block, plan.switches.iter().find(is_pick)?.0))
        });
        if let Some((block, step)) = picks.last() {
            plans[block as usize].pick.get_or_insert((step, header));
        }
    }
}

/// Marks the blocks that idle lanes enter.
fn spread_idle_lanes(code: &Snapshot, plans: &mut [BlockPlan]) {
    // In this order a block has heard from all but its latches, so that `Switch::Either` is judged rightly.
    let mut pending = post_order(&code.successors);
    let mut is_done = vec![false; plans.len()];
    while let Some(block) = pending.pop() {
        is_done[block as usize] = true;
        let plan = &plans[block as usize];
        let (is_idle, active) = (plan.ends_with_idle_lanes(), plan.active_successor);
        for &next in code.successors[block as usize].iter().filter(|&&next| is_idle && Some(next) != active) {
            if !std::mem::replace(&mut plans[next as usize].has_idle_lanes, true) && is_done[next as usize] {
                pending.push(next);
            }
        }
    }
}

fn post_order(successors: &Lists<u32>) -> Vec<u32> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; successors.len()]);
    let mut pending = Vec::from_iter((!successors.is_empty()).then_some((0, false)));
    while let Some((block, is_finished)) = pending.pop() {
        if is_finished {
            order.push(block);
        } else if !std::mem::replace(&mut is_seen[block as usize], true) {
            pending.push((block, true));
            pending.extend(successors[block as usize].iter().map(|&next| (next, false)));
        }
    }
    order
}
