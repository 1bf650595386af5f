//! The number of user SGPRs, after which the hardware puts the work-group ids.
//!
//! MIR has no key for it. llc adds up the entries of `argumentInfo`, which leaves out padding and
//! counts the arguments of functions that the hardware does not start.

use wavelift_components::Span;
use wavelift_components::target::{CallingConvention, Feature, PhysReg, Release, Target};

use super::{HandOff, LossKind};
use crate::mir::Module;
use crate::mir::ir::IrFunction;
use crate::mir::stream::{line_around, span_of};
use crate::mir::yaml::{Pairs, indentation};

/// The entries that llc counts, each at its register's width.
const COUNTED: [&str; 7] = [
    "privateSegmentBuffer",
    "dispatchPtr",
    "queuePtr",
    "kernargSegmentPtr",
    "dispatchID",
    "flatScratchInit",
    "implicitBufferPtr",
];
/// The user SGPRs that it overlooks.
const UNCOUNTED: [&str; 2] = ["privateSegmentSize", "LDSKernelId"];
/// The entries that follow the user SGPRs.
const SYSTEM: [&str; 5] =
    ["workGroupIDX", "workGroupIDY", "workGroupIDZ", "workGroupInfo", "privateSegmentWaveByteOffset"];

const FIRST_PRELOADED: &str = "firstKernArgPreloadReg";
const PRELOADED_COUNT: &str = "numKernargPreloadSGPRs";

/// An entry of `argumentInfo` that is in SGPRs.
struct Argument<'a> {
    key: &'a str,
    first: u32,
    count: u32,
}

fn arguments(function_info: &str) -> Vec<Argument<'_>> {
    let pairs = Pairs(function_info).zip(Pairs(function_info).skip(1));
    let argument = |((key, _), (field, name)): ((_, _), (_, &str))| {
        let reg = PhysReg::named(name.strip_prefix('$').filter(|_| field == "reg")?)?;
        name.starts_with("$sgpr").then_some(Argument {
            key,
            first: reg.hardware_index()?,
            count: reg.bits() / 32,
        })
    };
    pairs.filter_map(argument).collect()
}

impl HandOff {
    pub(super) fn restore_user_sgprs(
        &mut self,
        module: &Module,
        ir: &IrFunction,
        target: Target,
        info: &str,
    ) {
        match ir.calling_convention() {
            CallingConvention::Kernel => self.restore_for_kernel(module, ir, target, info),
            CallingConvention::Gfx | CallingConvention::Chain => self.drop_counted(module.source(), info),
            _ => {}
        }
    }

    fn restore_for_kernel(&mut self, module: &Module, ir: &IrFunction, target: Target, info: &str) {
        let (source, arguments) = (module.source(), arguments(info));
        let preloaded = Pairs(info).find(|(key, _)| *key == PRELOADED_COUNT).map(|(_, count)| count);
        // The keys came during LLVM 22, so a fork may lack them. Only simplified MIR leaves out what is the default.
        let is_simplified = !Pairs(info).any(|pair| pair == ("hasSpilledSGPRs", "false"));
        let has_preload_keys = preloaded.is_some() || is_simplified && target.release() >= Release::Llvm22;
        let can_preload = target.has(Feature::KernargPreload);
        if can_preload && !has_preload_keys && ir.has_register_parameters() {
            return self.lose(LossKind::PreloadedArguments, span_of(source, ir.spelling));
        }

        let among = |keys: &'static [&str]| arguments.iter().filter(move |each| keys.contains(&each.key));
        let is_preloading = among(&[FIRST_PRELOADED]).next().is_some();
        let counted = among(&COUNTED).map(|each| each.count).sum::<u32>().saturating_add(
            preloaded.filter(|_| is_preloading).and_then(|count| count.parse().ok()).unwrap_or(0),
        );
        let first_system = among(&SYSTEM).min_by_key(|each| each.first).map(|each| (each.first, each.key));
        let last_uncounted = || among(&UNCOUNTED).map(|each| (each.first + each.count, each.key)).max();
        let Some((needed, key)) = first_system.or_else(last_uncounted).filter(|found| found.0 > counted)
        else {
            return;
        };

        // On a GPU that cannot preload arguments, claiming some changes nothing but the count.
        let line = line_around(source, key);
        let is_in_block_style = line.trim_ascii_start().starts_with(key);
        if can_preload || is_preloading || !has_preload_keys || !is_in_block_style {
            return self.lose(LossKind::UserSgprCount(needed), span_of(source, key));
        }
        let before = |line: &str, entry: String| {
            let start = span_of(source, line).start as usize;
            (Span::new(start, start), format!("{}{entry}\n", &line[..indentation(line)]))
        };
        self.repairs.push(before(line, format!("{FIRST_PRELOADED}: {{ reg: '$sgpr{counted}' }}")));
        let missing = needed - counted;
        self.repairs.extend(match preloaded {
            Some(count) => Some((span_of(source, count), missing.to_string())),
            None => heading(source, info).map(|line| before(line, format!("{PRELOADED_COUNT}: {missing}"))),
        });
    }

    /// PAL's metadata shows the count for the functions that shaders call. llc knows their arguments without
    /// being told, from the calling convention.
    fn drop_counted(&mut self, source: &str, info: &str) {
        let counted = arguments(info).into_iter().filter(|each| COUNTED.contains(&each.key));
        let lines = counted.map(|each| (each.key, line_around(source, each.key)));
        let is_alone = |(key, line): &(&str, &str)| {
            line.trim_ascii_start().starts_with(key) && line.trim_ascii_end().ends_with('}')
        };
        self.repairs.extend(lines.filter(is_alone).map(|(_, line)| (span_of(source, line), String::new())));
    }
}

/// The line `argumentInfo:`.
fn heading<'a>(source: &'a str, info: &'a str) -> Option<&'a str> {
    Pairs(info).find(|(key, _)| *key == "argumentInfo").map(|(key, _)| line_around(source, key))
}
