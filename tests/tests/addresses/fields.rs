//! Every memory opcode in every encoding, with offsets from its field's whole range, against LLVM's assembler.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{LazyLock, OnceLock};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rayon::prelude::*;
use wavelift::components::target::{Bank, Feature, Opcode, OpcodeFlags, OpcodeRoles, OperandName, Target};
use wavelift_tests::interpreter::{Event, Inputs, agree, run};
use wavelift_tests::mir::{kernel, load};

use crate::assembler::{Printed, print, with_encodings};
use crate::instance::Instance;
use crate::{Verdict, verdict};

const FAMILIES: OpcodeFlags = OpcodeFlags::DS
    .union(OpcodeFlags::SMEM)
    .union(OpcodeFlags::MUBUF)
    .union(OpcodeFlags::MTBUF)
    .union(OpcodeFlags::FLAT)
    .union(OpcodeFlags::FLAT_GLOBAL)
    .union(OpcodeFlags::FLAT_SCRATCH);

/// The interpreter hashes what converts, transposes or reports a status.
fn is_interpreted(it: &Instance) -> bool {
    !["FORMAT", "_TFE", "_TR"].iter().any(|part| it.opcode.name().contains(part))
}

struct Dice(TestRng);

impl Dice {
    fn new() -> Self {
        Self(TestRng::from_seed(RngAlgorithm::XorShift, &[7; 16]))
    }

    fn below(&mut self, bound: usize) -> i64 {
        (self.0.next_u64() % bound as u64) as i64
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len()) as usize]
    }

    /// A number of up to 25 bits and either sign, often close to a power of two, and mostly of whole dwords.
    fn offset(&mut self) -> i64 {
        let power = 1 << self.below(26);
        let size = if self.below(2) == 0 { self.below(power) } else { power as i64 + self.below(33) - 16 };
        (self.pick(&[1, -1]) * size) & self.pick(&[!0, !3, !3])
    }
}

/// The opcodes that have an offset, grouped by how they are addressed.
fn families(target: Target) -> Vec<Vec<Instance>> {
    let instances = Opcode::all().filter(|opcode| opcode.is_in(target.release())).map(|opcode| Instance {
        target,
        opcode,
        offsets: [0; 2],
        slot: 0,
    });
    let has_registers = |it: &Instance| {
        it.registers().all(|reg| {
            (reg.bank() != Bank::Agpr || target.has_unified_vgprs())
                && (reg.bits() > 16 || target.has(Feature::True16))
        })
    };
    // Only gfx1250 has a scalar base for flat addresses, and llc crashes on its 16-bit pseudos elsewhere.
    let lacks_base = |it: &Instance| {
        it.has(OperandName::Saddr)
            && !it.is(OpcodeFlags::FLAT_GLOBAL | OpcodeFlags::FLAT_SCRATCH)
            && !target.gpu().starts_with("gfx125")
    };
    let candidates: Vec<_> = instances
        .filter(|it| !lacks_base(it))
        .filter(|it| it.opcode.access_bytes().is_some() && target.supports(it.opcode))
        .filter(|it| (it.has(OperandName::Offset) || it.has(OperandName::Offset0)) && has_registers(it))
        .collect();
    let candidates = with_encodings(target, &candidates);
    let mut families: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (it, printed) in candidates.iter().zip(print(target, &candidates)) {
        let Some(printed) = printed.filter(|printed| printed.is_valid) else { continue };
        let modes = ["idxen", "offen"].map(|mode| printed.says(&[mode]));
        families
            .entry(((it.opcode.flags() & FAMILIES).bits(), it.address_registers(), modes))
            .or_default()
            .push(*it);
    }
    assert!(families.len() >= 16, "{target:?} has only {} ways of addressing", families.len());
    families.into_values().collect()
}

/// Runs `test` on the last of each set of GPUs that encode the same memory opcodes in the same way.
fn on_each_encoding(test: impl Fn(Target, Vec<Vec<Instance>>) + Sync) {
    type Families = OnceLock<Vec<Vec<Instance>>>;
    static TARGETS: LazyLock<Vec<(Target, Families)>> = LazyLock::new(|| {
        let keyed = Target::gpus().map(|gpu| {
            let target = Target::new(gpu, "").expect("a known GPU");
            let opcodes =
                Opcode::all().filter(|&opcode| opcode.access_bytes().is_some() && target.supports(opcode));
            let features =
                [Feature::FlatSegmentOffsetBug, Feature::Gfx10_3Insts].map(|feature| target.has(feature));
            ((target.generation(), features, Vec::from_iter(opcodes)), (target, OnceLock::new()))
        });
        BTreeMap::from_iter(keyed).into_values().collect()
    });
    TARGETS
        .par_iter()
        .for_each(|(target, known)| test(*target, known.get_or_init(|| families(*target)).clone()));
}

/// The opcodes exist, so what cannot be decoded has an offset that is not valid.
fn printed_all(target: Target, instances: &[Instance]) -> Vec<Printed> {
    print(target, instances).into_iter().map(Option::unwrap_or_default).collect()
}

/// A kernel whose instructions take their addresses from virtual registers, and whose results are observed.
fn function(instances: &[Instance]) -> String {
    let copies = instances[0].address_registers().into_iter().map(|reg| {
        let class = instances[0].target.class_for(reg.bank(), reg.bits()).expect("an address has a class");
        format!("%{reg}:{class} = COPY ${reg}\n")
    });
    let lines: String = copies.chain(instances.iter().map(|it| it.text('%') + "\n")).collect();
    let results: BTreeSet<_> = instances.iter().flat_map(Instance::results).collect();
    let results: String = results.iter().map(|reg| format!(", implicit ${reg}")).collect();
    kernel("", &format!("bb.0:\n{lines}S_ENDPGM 0{results}"))
}

/// The bytes that the interpreter has one lane write, from an address of zero.
fn bytes_stored(it: Instance) -> BTreeSet<u32> {
    let names = (1..8).flat_map(|number| [format!("sgpr{number}"), format!("vgpr{number}")]);
    let inputs = names.fold(Inputs::seeded(1).with_exec(1), |inputs, name| inputs.with_register(&name, &[0]));
    let events = run(&load(it.target.gpu(), &function(&[it])), &inputs).trace.lanes.concat();
    let stores = events.iter().filter_map(|event| match *event {
        Event::Store { address, mask, .. } => Some((address as u32, mask)),
        _ => None,
    });
    stores
        .flat_map(|(at, mask)| {
            (0..4).filter(move |byte| mask >> (8 * byte) & 1 != 0).map(move |byte| at + byte)
        })
        .collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_tables_and_the_interpreter_find_the_bytes_that_the_assembler_prints() {
    on_each_encoding(|target, families| {
        let mut dice = Dice::new();
        let mut instances = Vec::new();
        for family in &families {
            let edges = (0..26)
                .flat_map(|bit| [1 << bit, (1 << bit) - 1, (1 << bit) - 4, -1 << bit, (-1 << bit) - 4]);
            instances.extend(edges.map(|edge| Instance { offsets: [edge; 2], ..dice.pick(family) }));
            for it in family {
                let count = if it.has(OperandName::Offset1) { 16 } else { 1 };
                instances
                    .extend((0..count).map(|_| Instance { offsets: [dice.offset(), dice.offset()], ..*it }));
            }
        }
        for (it, printed) in instances.iter().zip(printed_all(target, &instances)) {
            let case = format!("{target:?}: {} is {printed:?}", it.text('$'));
            let (field, size) = (target.offset_field(it.opcode).unwrap(), it.opcode.access_bytes().unwrap());
            let offsets = it.offsets.iter().take(1 + usize::from(it.has(OperandName::Offset1)));
            let range =
                |&offset| field.bytes(offset).map(i64::from).map(|start| start..start + i64::from(size));
            let bytes = printed.bytes(target);
            assert_eq!(offsets.map(range).collect::<Option<Vec<_>>>(), bytes, "{case}");
            let Some(bytes) = bytes else { continue };
            for (role, expected) in [
                (OpcodeRoles::BUFFER_INDEX, printed.says(&["idxen"])),
                (OpcodeRoles::BUFFER_OFFSET, printed.says(&["offen"])),
                (OpcodeRoles::SCALAR_BUFFER, printed.text.starts_with("s_buffer")),
            ] {
                assert_eq!(it.opcode.roles().contains(role), expected, "{role:?}, {case}");
            }
            if it.is(OpcodeFlags::MAY_STORE) && is_interpreted(it) {
                assert_eq!(
                    bytes_stored(*it),
                    bytes.into_iter().flatten().map(|byte| byte as u32).collect(),
                    "{case}"
                );
            }
        }
    });
}

/// `it` at about `place`, if its field reaches that far, and with other bits above the field at times.
fn near(it: Instance, place: i64, dice: &mut Dice) -> Instance {
    let size = i64::from(it.opcode.access_bytes().unwrap());
    let offsets = if it.has(OperandName::Offset1) {
        let close = place / size / dice.pick(&[1, 64]) - dice.pick(&[0, 256]);
        dice.pick(&[[close, 3], [200, close], [close, close]])
    } else {
        let wrap = dice.pick(&[0, 0, 0, 1, -1]) << dice.pick(&[12, 13, 16, 21, 24]);
        [place + ((dice.below(25) - 12) & dice.pick(&[!0, !3, !3])) + wrap; 2]
    };
    Instance { offsets, ..it }
}

#[test]
#[ignore = "needs LLVM 22"]
fn two_accesses_may_change_places_just_if_the_assembler_prints_them_apart() {
    on_each_encoding(|target, families| {
        let mut dice = Dice::new();
        let mut instances = Vec::new();
        for mut family in families {
            // These keep their order in any case.
            family.retain(|it| !it.is(OpcodeFlags::SIDE_EFFECTS) && !it.address_registers().is_empty());
            let of_kind =
                |wanted: &dyn Fn(&Instance) -> bool| Vec::from_iter(family.iter().copied().filter(wanted));
            let (stores, pairs) =
                (of_kind(&|it| it.is(OpcodeFlags::MAY_STORE)), of_kind(&|it| it.has(OperandName::Offset1)));
            let count = if stores.is_empty() {
                0
            } else if pairs.is_empty() {
                30
            } else {
                300
            };
            for _ in 0..count {
                let place = if pairs.is_empty() || dice.below(2) == 0 {
                    dice.offset()
                } else {
                    512 * dice.below(128)
                };
                let others = if pairs.is_empty() || dice.below(2) == 0 { &family } else { &pairs };
                let pair = [dice.pick(&stores), Instance { slot: 1, ..dice.pick(others) }];
                instances.extend(pair.map(|it| near(it, place, &mut dice)));
            }
        }
        let mut counts = [0; 2];
        for (pair, printed) in instances.chunks(2).zip(printed_all(target, &instances).chunks(2)) {
            let (before, after) = (function(pair), function(&[pair[1], pair[0]]));
            let case = format!("{target:?}: {printed:?} from\n{before}");
            let is_apart = printed[0].bytes(target).zip(printed[1].bytes(target)).map(|(first, second)| {
                first
                    .iter()
                    .all(|one| second.iter().all(|other| one.end <= other.start || other.end <= one.start))
            });
            let expected = if is_apart == Some(true) { Verdict::FREE } else { Verdict::ORDERED };
            assert_eq!(verdict(target.gpu(), &before, &after), expected, "{case}");
            if let Some(is_apart) = is_apart.filter(|_| pair.iter().all(is_interpreted)) {
                let [before, after] = [before, after].map(|text| load(target.gpu(), &text));
                assert_eq!(agree(&before, &after, 1).is_ok(), is_apart, "the interpreter, {case}");
                counts[usize::from(is_apart)] += 1;
            }
        }
        assert!(counts.iter().all(|&count| count >= 50), "{target:?}: overlapping and apart: {counts:?}");
    });
}
