//! The occupancy model against llc, on every GPU in each wave size, and in each release.
//!
//! Each comparison is one module of many small functions. Inline assembly either names the highest
//! registers, to fix the counts behind `; Occupancy:`, or keeps more values alive than fit, so that the
//! allocator shows every register that it may use.

use std::collections::BTreeSet;
use std::fmt::Write;

use rayon::prelude::*;
use wavelift::components::target::*;
use wavelift::mir::{Module, ReadOptions};
use wavelift::{Engine, Pipeline};
use wavelift_tests::llvm;

/// A GPU and mode, as llc and as the tables know it.
struct Machine {
    target: Target,
    features: String,
}

impl Machine {
    fn all(release: Release) -> Vec<Self> {
        let sizes =
            Target::all().map(|target| (target.gpu(), format!("+wavefrontsize{}", target.wave_size())));
        let modes = [
            ("gfx906", "-xnack"),
            ("gfx90a", "+enable-flat-scratch"),
            ("gfx1030", "+cumode"),
            ("gfx1201", "+cumode,+wavefrontsize64"),
        ];
        sizes
            .chain(modes.map(|(gpu, features)| (gpu, features.to_owned())))
            .filter(|(gpu, _)| llvm::has_gpu(release, gpu))
            .map(|(gpu, features)| Self {
                target: Target::in_release(release, gpu, &features).unwrap(),
                features,
            })
            .collect()
    }

    /// Runs `compare` on each machine of each release, with choices of its own, and shows what they find.
    fn compare_all(seed: u64, compare: impl Fn(&Self, &mut Dice) -> Vec<String> + Sync) {
        let machines: Vec<_> = llvm::releases().into_iter().flat_map(Self::all).zip(1000 * seed..).collect();
        let on_one = |(machine, seed): &(Self, u64)| {
            let found = compare(machine, &mut Dice(*seed));
            Some(format!("{machine}: {} differences, such as {}\n", found.len(), found.first()?))
        };
        let differences: String = machines.par_iter().with_max_len(1).filter_map(on_one).collect();
        assert!(differences.is_empty(), "{differences}");
    }

    fn llc(&self, arguments: &[&str], input: &str) -> String {
        let features = format!("-mattr={}", self.features);
        // Generic targets need this version, which is the default only from LLVM 21.
        let arguments = [&[features.as_str(), "--amdhsa-code-object-version=6"], arguments].concat();
        llvm::llc_of(self.target.release(), self.target.gpu(), &arguments, input)
            .unwrap_or_else(|error| panic!("{self}: {error}"))
    }
}

impl std::fmt::Display for Machine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {} in {}", self.target.gpu(), self.features, self.target.release())
    }
}

/// A seeded source of choices.
struct Dice(u64);

impl Dice {
    fn between(&mut self, least: u32, most: u32) -> u32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        least + (self.0 >> 33) as u32 % (most - least + 1)
    }

    fn one_in<T>(&mut self, odds: u32, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.between(1, odds) == 1).then(|| make(self))
    }

    /// A kernel's attributes, some of them impossible.
    fn attributes(&mut self, target: Target) -> KernelAttributes {
        let size = |dice: &mut Self| {
            dice.one_in(4, |dice| dice.between(1, 1100)).unwrap_or(32 << dice.between(0, 5))
        };
        let lds = |dice: &mut Self| (4 * dice.between(64, 16384)) >> dice.between(0, 4) & !3;
        let most_size = size(self);
        let least_size = [1, most_size, most_size, size(self)][self.between(0, 3) as usize];
        let waves = |dice: &mut Self| dice.between(1, target.max_waves() + 1);
        KernelAttributes {
            lds_bytes: self.one_in(2, lds).unwrap_or(0),
            flat_work_group_size: (self.between(0, 5) > 0).then_some((least_size, most_size)),
            waves_per_eu: self.one_in(2, |dice| (waves(dice).min(waves(dice)), dice.one_in(2, waves))),
            num_vgpr: self.one_in(4, |dice| dice.between(24, 300)),
            num_sgpr: self.one_in(4, |dice| dice.between(40, 120)),
            agpr_alloc: self
                .one_in(2, |dice| dice.one_in(2, |dice| dice.between(1, 12)).unwrap_or(0))
                .map(|least| (least, self.one_in(3, |dice| dice.between(0, 300))))
                .filter(|_| target.release() >= Release::Llvm21),
            no_flat_scratch_init: self.between(0, 1) == 1,
            has_stack: self.between(0, 3) == 0,
            has_flat_accesses: self.between(0, 1) == 1,
            ..plain_kernel()
        }
    }
}

fn plain_kernel() -> KernelAttributes {
    KernelAttributes { is_entry: true, calling_convention: CallingConvention::Kernel, ..Default::default() }
}

fn attribute_text(attributes: &KernelAttributes) -> String {
    let range =
        |(least, most): (u32, Option<u32>)| most.map_or(least.to_string(), |most| format!("{least},{most}"));
    let pairs = [
        (
            "flat-work-group-size",
            attributes.flat_work_group_size.map(|(least, most)| range((least, Some(most)))),
        ),
        ("waves-per-eu", attributes.waves_per_eu.map(range)),
        ("agpr-alloc", attributes.agpr_alloc.map(range)),
        ("num-vgpr", attributes.num_vgpr.map(|count| count.to_string())),
        ("num-sgpr", attributes.num_sgpr.map(|count| count.to_string())),
        ("no-flat-scratch-init", attributes.no_flat_scratch_init.then(String::new)),
    ];
    pairs
        .iter()
        .filter_map(|(name, value)| Some(format!(r#" "amdgpu-{name}"="{}""#, value.as_ref()?)))
        .collect()
}

/// A module with a function for each pair of attributes and body.
fn module<'a>(functions: impl Iterator<Item = (&'a KernelAttributes, String)>) -> String {
    let mut text = String::new();
    for (index, (attributes, body)) in functions.enumerate() {
        let mut setup = String::new();
        if attributes.lds_bytes > 0 {
            writeln!(text, "@lds{index} = addrspace(3) global [{} x i8] poison", attributes.lds_bytes)
                .unwrap();
            writeln!(setup, "store volatile i32 0, ptr addrspace(3) @lds{index}").unwrap();
        }
        if attributes.has_stack {
            setup += "%slot = alloca i32, addrspace(5)\nstore volatile i32 0, ptr addrspace(5) %slot\n";
        }
        if attributes.has_flat_accesses {
            setup += "store volatile i32 0, ptr null\n";
        }
        let convention = match attributes.calling_convention {
            CallingConvention::Kernel => "amdgpu_kernel",
            _ => "ccc",
        };
        let attributes = attribute_text(attributes);
        writeln!(text, "define {convention} void @f{index}(){attributes} {{\n{setup}{body}ret void\n}}")
            .unwrap();
    }
    text
}

fn using_registers(counts: RegisterCounts) -> String {
    let files = [('s', counts.sgpr), ('v', counts.vgpr), ('a', counts.agpr)];
    let highest =
        files.iter().filter(|file| file.1 > 0).map(|(file, count)| format!(",~{{{file}{}}}", count - 1));
    format!("call void asm sideeffect \"\", \"~{{vcc}}{}\"()\n", highest.collect::<String>())
}

/// Keeps `count` values of one register file alive at once, and prints where each is.
fn keeping_alive(file: char, count: u32) -> String {
    let defs = (0..count).map(|n| format!("%x{n} = call i32 asm sideeffect \"; in $0\", \"={file}\"()\n"));
    let uses = (0..count).map(|n| format!("call void asm sideeffect \"; in $0\", \"{file}\"(i32 %x{n})\n"));
    defs.chain(uses).collect()
}

fn numbers_after(label: &str, text: &str) -> Vec<u32> {
    text.lines().filter_map(|line| line.trim().strip_prefix(label)?.parse().ok()).collect()
}

/// Inline assembly can name no more VGPRs than this, even where there are more.
const NAMEABLE: u32 = 256;

/// A kernel always holds the registers that it is given at launch.
const FEW: RegisterCounts = RegisterCounts { sgpr: 20, vgpr: 4, agpr: 0 };

#[derive(Clone, Debug)]
struct Kernel {
    attributes: KernelAttributes,
    counts: RegisterCounts,
}

impl Kernel {
    fn waves(&self, target: Target) -> u32 {
        Limits::new(target, &self.attributes).occupancy(self.counts).waves
    }

    fn with_flat_accesses(mut self) -> Self {
        self.attributes.has_flat_accesses = true;
        self
    }
}

/// The ends of each run of kernels with one occupancy. Occupancy only falls along a sweep, so agreeing
/// with llc on those is agreeing on all.
fn steps(target: Target, sweep: impl Iterator<Item = Kernel>) -> Vec<Kernel> {
    let sweep: Vec<_> = sweep.collect();
    let runs = sweep.chunk_by(|one, next| one.waves(target) == next.waves(target));
    runs.flat_map(|run| [run[0].clone(), run[run.len() - 1].clone()]).collect()
}

/// Sweeps of each register file and of LDS, and each number of waves in a work-group.
fn sweeps(target: Target) -> Vec<Kernel> {
    let kernel = |size, lds_bytes, counts| Kernel {
        attributes: KernelAttributes {
            flat_work_group_size: Some((size, size)),
            lds_bytes,
            ..plain_kernel()
        },
        counts,
    };
    let using = |counts| kernel(64, 0, counts);
    let limit = Limits::new(target, &using(FEW).attributes).spill_limit();
    let sgprs = (FEW.sgpr..=limit.sgpr).map(|sgpr| using(RegisterCounts { sgpr, ..FEW }));
    [
        steps(target, sgprs.clone()),
        steps(target, sgprs.map(Kernel::with_flat_accesses)),
        steps(
            target,
            (FEW.vgpr..=limit.vgpr.min(NAMEABLE)).map(|vgpr| using(RegisterCounts { vgpr, ..FEW })),
        ),
        steps(target, (0..=limit.agpr).map(|agpr| using(RegisterCounts { vgpr: 5, agpr, ..FEW }))),
        steps(target, (0..=65536).step_by(4).map(|bytes| kernel(256, bytes, FEW))),
        (1..=1024).step_by(target.wave_size() as usize).map(|size| kernel(size, 0, FEW)).collect(),
    ]
    .concat()
}

/// Seeded attributes, with counts at the edges of a budget.
fn samples(target: Target, dice: &mut Dice) -> Vec<Kernel> {
    let mut kernels = Vec::new();
    for _ in 0..12 {
        let attributes = dice.attributes(target);
        let limits = Limits::new(target, &attributes);
        let (limit, budget) = (limits.spill_limit(), limits.budget(dice.between(1, limits.max_waves())));
        let limit = RegisterBudget { vgpr: limit.vgpr.min(NAMEABLE), ..limit };
        let mut near = |edge: u32, most: u32| (edge + dice.between(0, 1)).min(most);
        for counts in [
            FEW,
            RegisterCounts { sgpr: near(budget.sgpr, limit.sgpr), ..FEW },
            RegisterCounts { vgpr: near(budget.vgpr, limit.vgpr), ..FEW },
            RegisterCounts { vgpr: dice.between(4, limit.vgpr), agpr: dice.between(0, limit.agpr), ..FEW },
        ] {
            kernels.push(Kernel { attributes: attributes.clone(), counts });
        }
    }
    kernels
}

#[test]
#[ignore = "needs LLVM 22"]
fn occupancy_equals_that_of_llc() {
    Machine::compare_all(1, |machine, dice| {
        let kernels = [sweeps(machine.target), samples(machine.target, dice)].concat();
        let input = module(kernels.iter().map(|kernel| (&kernel.attributes, using_registers(kernel.counts))));
        let reported = numbers_after("; Occupancy: ", &machine.llc(&["-O0"], &input));
        assert_eq!(reported.len(), kernels.len());
        let differing =
            kernels.iter().zip(reported).filter(|(kernel, waves)| kernel.waves(machine.target) != *waves);
        differing.map(|(kernel, waves)| format!("{waves} for {kernel:?}")).collect()
    });
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_file_of_more_than_256_vgprs_is_used_whole() {
    let is_large = |machine: &Machine| machine.target.addressable_vgprs() > NAMEABLE;
    let machines: Vec<_> = Machine::all(Release::default()).into_iter().filter(is_large).collect();
    assert!(!machines.is_empty());
    let holding = |count: u32| {
        let loads = (0..count).map(|n| format!("%x{n} = load volatile i32, ptr addrspace(3) null\n"));
        loads
            .chain((0..count).map(|n| format!("store volatile i32 %x{n}, ptr addrspace(3) null\n")))
            .collect()
    };
    let cases =
        [(1, 335), (1, 336), (1, 511), (1, 512), (1, 1030), (2, 520), (3, 340)].map(|(waves, count)| {
            let (flat_work_group_size, waves_per_eu) = (Some((64, 64)), Some((waves, None)));
            (KernelAttributes { flat_work_group_size, waves_per_eu, ..plain_kernel() }, count)
        });
    for machine in machines {
        let assembly =
            machine.llc(&[], &module(cases.iter().map(|(attributes, count)| (attributes, holding(*count)))));
        let reported = numbers_after("; NumVgprs: ", &assembly)
            .into_iter()
            .zip(numbers_after("; Occupancy: ", &assembly));
        let expected = cases.iter().map(|(attributes, count)| {
            let limits = Limits::new(machine.target, attributes);
            // One more holds the address.
            let vgpr = limits.spill_limit().vgpr.min(count + 1);
            (vgpr, limits.occupancy(RegisterCounts { vgpr, ..FEW }).waves)
        });
        assert_eq!(Vec::from_iter(expected), Vec::from_iter(reported), "{machine}");
    }
}

/// For each function, how many different registers of `file` its inline assembly was given.
fn registers_seen(assembly: &str, files: impl Iterator<Item = char>) -> Vec<u32> {
    let seen = |(body, file)| BTreeSet::from_iter(numbers_after(&format!("; in {file}"), body)).len() as u32;
    assembly.split("; -- Begin function").skip(1).zip(files).map(seen).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn spill_limits_equal_what_the_allocator_uses_also_when_resumed() {
    Machine::compare_all(2, |machine, dice| {
        let target = machine.target;
        let mut functions =
            vec![if dice.between(0, 1) == 0 { plain_kernel() } else { KernelAttributes::default() }];
        functions
            .extend((0..if target.has_unified_vgprs() { 16 } else { 1 }).map(|_| dice.attributes(target)));
        let cases: Vec<_> = functions
            .iter()
            .flat_map(|attributes| {
                let limit = Limits::new(target, attributes).spill_limit();
                // Before LLVM 21, the VGPRs get the whole file unless an AGPR is in use.
                let vgprs =
                    if target.release() < Release::Llvm21 { limit.vector.min(NAMEABLE) } else { limit.vgpr };
                [('s', limit.sgpr), ('v', vgprs), ('a', limit.agpr)]
                    .map(|(file, count)| (attributes, file, count))
            })
            .filter(|&(.., count)| (1..=NAMEABLE).contains(&count))
            .collect();
        let input = module(
            cases.iter().map(|&(attributes, file, count)| (attributes, keeping_alive(file, count + 6))),
        );
        let mir = llvm::loadable(&machine.llc(&["-stop-before=machine-scheduler"], &input));
        let limits = spill_limits(machine, &mir);
        let resume = ["-x=mir", "-start-before=machine-scheduler", "-enable-misched=false"];
        let mut differences = Vec::new();
        for (how, assembly) in [("native", machine.llc(&[], &input)), ("resumed", machine.llc(&resume, &mir))]
        {
            let seen = registers_seen(&assembly, cases.iter().map(|case| case.1));
            assert_eq!((seen.len(), limits.len()), (cases.len(), cases.len()));
            for ((&(attributes, file, _), limit), seen) in cases.iter().zip(&limits).zip(seen) {
                let count = [('s', limit.sgpr), ('v', limit.vgpr), ('a', limit.agpr)]
                    .into_iter()
                    .find(|row| row.0 == file);
                if count != Some((file, seen)) {
                    differences.push(format!("{how}, {seen} for {count:?}: {attributes:?}"));
                }
            }
        }
        differences
    });
}

/// The limits of each function of `mir`, as the engine reads them.
fn spill_limits(machine: &Machine, mir: &str) -> Vec<RegisterBudget> {
    let module = Module::parse(mir.to_owned()).unwrap();
    assert_eq!(module.release(), machine.target.release());
    let (gpu, features) = (Some(machine.target.gpu().to_owned()), machine.features.clone());
    let engine = Engine::new(Pipeline::pressure(), ReadOptions { gpu, features, ..ReadOptions::default() });
    let functions = engine.inspect(&module, |world| world.resource::<Limits>().spill_limit()).unwrap();
    functions.into_iter().map(|function| function.value).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn scheduler_occupancy_equals_what_llc_records() {
    Machine::compare_all(3, |machine, dice| {
        let cases: Vec<_> = (0..6)
            .map(|index| {
                let (file, count) =
                    if index % 2 == 0 { ('s', dice.between(72, 104)) } else { ('v', dice.between(8, 140)) };
                (dice.attributes(machine.target), file, count)
            })
            .collect();
        let input =
            module(cases.iter().map(|(attributes, file, count)| (attributes, keeping_alive(*file, *count))));
        let mir = machine.llc(&["-stop-after=machine-scheduler"], &input);
        let recorded = numbers_after("occupancy:       ", &mir);
        assert_eq!(recorded.len(), cases.len());
        let differs = |((attributes, file, count), waves): (&(KernelAttributes, char, u32), u32)| {
            let (sgpr, vgpr) = if *file == 's' { (*count, 0) } else { (0, *count) };
            let ours = Limits::new(machine.target, attributes).scheduler_occupancy(RegisterCounts {
                sgpr,
                vgpr,
                agpr: 0,
            });
            (ours != waves).then(|| format!("{waves}, not {ours}, for {count} of {file}: {attributes:?}"))
        };
        cases.iter().zip(recorded).filter_map(differs).collect()
    });
}

#[test]
fn budgets_are_the_inverse_of_occupancy() {
    let mut dice = Dice(4);
    for (machine, _) in
        Machine::all(Release::default()).iter().flat_map(|machine| (0..25).map(move |round| (machine, round)))
    {
        let limits = Limits::new(machine.target, &dice.attributes(machine.target));
        let limit = limits.spill_limit();
        for _ in 0..50 {
            let (sgpr, vgpr) = (dice.between(0, limit.sgpr), dice.between(0, limit.vgpr));
            let agpr = dice.one_in(2, |dice| dice.between(0, limit.agpr)).unwrap_or(0);
            let counts = RegisterCounts { sgpr, vgpr, agpr };
            let waves = limits.occupancy(counts).waves;
            for wanted in 1..=limits.max_waves() {
                let expected = waves >= wanted && limit.fits(counts);
                assert_eq!(limits.budget(wanted).fits(counts), expected, "{wanted}: {counts:?} {limits:?}");
            }
            let Some(excess) = limits.registers_to_next_wave(counts) else {
                assert_eq!(waves, limits.max_waves());
                continue;
            };
            let fewer = RegisterCounts {
                sgpr: sgpr - excess.sgpr,
                vgpr: vgpr - excess.vgpr,
                agpr: agpr - excess.agpr,
            };
            assert!(limits.occupancy(fewer).waves > waves, "{counts:?} {limits:?}");
            for (went, one_back) in [
                (excess.sgpr, RegisterCounts { sgpr: fewer.sgpr + 1, ..fewer }),
                (excess.vgpr, RegisterCounts { vgpr: fewer.vgpr + 1, ..fewer }),
                (excess.agpr, RegisterCounts { agpr: fewer.agpr + 1, ..fewer }),
            ] {
                assert!(went == 0 || limits.occupancy(one_back).waves == waves, "{counts:?} {limits:?}");
            }
        }
    }
}

#[test]
fn each_limiter_is_named() {
    let occupancy = |attributes: KernelAttributes, [sgpr, vgpr, agpr]: [u32; 3]| {
        let limits = Limits::new(Target::new("gfx90a", "").unwrap(), &attributes);
        let found = limits.occupancy(RegisterCounts { sgpr, vgpr, agpr });
        (found.waves, found.limited_by.name())
    };
    let groups_of = |size| KernelAttributes { flat_work_group_size: Some((size, size)), ..plain_kernel() };
    assert_eq!(occupancy(groups_of(256), [40, 64, 0]), (8, "hardware"));
    assert_eq!(occupancy(groups_of(256), [97, 64, 0]), (7, "sgpr"));
    assert_eq!(occupancy(groups_of(256), [97, 65, 60]), (4, "vgpr"));
    assert_eq!(occupancy(groups_of(256), [40, 65, 128]), (2, "agpr"));
    assert_eq!(occupancy(groups_of(768), [40, 64, 0]), (6, "work_group_size"));
    assert_eq!(occupancy(KernelAttributes { lds_bytes: 16384, ..groups_of(256) }, [40, 128, 0]), (4, "lds"));
    assert_eq!(
        occupancy(KernelAttributes { dynamic_lds_bytes: 32768, ..groups_of(256) }, [40, 64, 0]),
        (2, "lds")
    );
    let two_at_most = KernelAttributes { waves_per_eu: Some((1, Some(2))), ..groups_of(256) };
    assert_eq!(occupancy(two_at_most, [40, 64, 0]), (2, "waves_per_eu"));
}

#[test]
fn extreme_attributes_and_counts_give_a_possible_occupancy() {
    for target in Target::all() {
        for [a, b] in [[0, 0], [0, u32::MAX], [1, 1], [7, 3], [u32::MAX - 1, 0], [u32::MAX, u32::MAX]] {
            let attributes = KernelAttributes {
                lds_bytes: a,
                dynamic_lds_bytes: b,
                flat_work_group_size: Some((a, b)),
                waves_per_eu: Some((a, Some(b))),
                num_vgpr: Some(a),
                num_sgpr: Some(a),
                agpr_alloc: Some((a, Some(b))),
                preloaded_sgprs: b,
                ..plain_kernel()
            };
            let limits = Limits::new(target, &attributes);
            let counts = RegisterCounts { sgpr: a, vgpr: b, agpr: a };
            assert!((1..=limits.max_waves()).contains(&limits.occupancy(counts).waves));
            assert!(limits.budget(a).vector <= limits.spill_limit().vector);
            assert!(limits.registers_to_next_wave(counts).is_none_or(|excess| excess.vgpr <= b));
        }
    }
}
