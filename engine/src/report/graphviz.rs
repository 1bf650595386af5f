//! Dependence DAGs as Graphviz.

use std::fmt::Write;

use bevy_ecs::prelude::*;
use wavelift_components::{Function, ReadFunction};
use wavelift_systems::dag::{Dag, EdgeKind};
use wavelift_systems::region::{RegionCode, RegionMap};

use crate::mir::print_instruction;

const MAX_LABEL_BYTES: usize = 100;

/// The DAG of each region as a cluster, for a function on which [`Pipeline::dag`](crate::Pipeline::dag)
/// has run. With `only_block`, just the regions of the block of that number are drawn.
pub fn graphviz(world: &World, only_block: Option<u32>) -> String {
    let name = escape(&world.resource::<Function>().name);
    let mut out = format!("digraph dag {{\n  label=\"{name}\";\n  labelloc=t;\n");
    out.push_str("  node [shape=box, fontname=monospace, fontsize=10];\n  edge [fontsize=9];\n");
    for &block in world.blocks() {
        let number = world.block_number(block);
        let regions = world.resource::<RegionMap>().of_block(block).iter().enumerate();
        for (index, &region) in regions.filter(|_| only_block.is_none_or(|wanted| wanted == number)) {
            let _ = writeln!(out, "  subgraph cluster_{number}_{index} {{");
            let _ = writeln!(out, "    label=\"bb.{number}, region {index}\";");
            write_region(&mut out, world, region, &format!("n{number}_{index}_"));
            out.push_str("  }\n");
        }
    }
    out + "}\n"
}

fn write_region(out: &mut String, world: &World, region: Entity, prefix: &str) {
    let (code, dag): (&RegionCode, &Dag) = (world.component(region), world.component(region));
    let (depths, heights) = (dag.depths(), dag.heights());
    for (index, node) in code.nodes.iter().enumerate() {
        let text = escape(&super::abridge(&print_instruction(world, node.entity), MAX_LABEL_BYTES));
        let (detail, style) = match depths.get(index).zip(heights.get(index)) {
            Some((depth, height)) => (format!("depth {depth}, height {height}"), "solid"),
            None => ("pinned at the region's end".to_owned(), "filled"),
        };
        let _ = writeln!(out, "    {prefix}{index} [label=\"{text}\\l{detail}\\l\", style={style}];");
    }
    for node in dag.nodes() {
        for edge in dag.successors(node) {
            let (kind, colour, style) = look(edge.kind);
            let (from, to, latency) = (node.index(), edge.node.index(), edge.latency);
            let _ = writeln!(
                out,
                "    {prefix}{from} -> {prefix}{to} [label=\"{kind} {latency}\", color={colour}, style={style}];"
            );
        }
    }
}

fn look(kind: EdgeKind) -> (&'static str, &'static str, &'static str) {
    match kind {
        EdgeKind::Data => ("data", "black", "solid"),
        EdgeKind::Anti => ("anti", "blue", "dashed"),
        EdgeKind::Output => ("output", "purple", "dashed"),
        EdgeKind::Memory => ("memory", "red", "solid"),
        EdgeKind::Barrier => ("barrier", "darkorange", "bold"),
        EdgeKind::Hint => ("hint", "darkgreen", "dotted"),
    }
}

/// Text for a quoted label, in which Graphviz reads escapes and HTML entities.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace(char::is_control, " ")
}
