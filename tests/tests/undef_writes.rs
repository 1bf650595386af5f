//! The live intervals that llc computes from our MIR hold every lane that has a value and is read.

use std::fmt::Write;

use wavelift::Pipeline;
use wavelift_tests::llvm;
use wavelift_tests::mir::{compare, optimise};

const GPU: &str = "gfx942";
const LANES: u32 = 3;
const ALL: u8 = (1 << LANES) - 1;

/// An instruction that names the one register.
#[derive(Clone, Copy)]
struct Step {
    read: Option<u32>,
    /// A lane, and whether the write is `undef`.
    write: Option<(u32, bool)>,
}

impl Step {
    /// The lanes that it writes, and those that lose their old value.
    fn masks(self) -> (u8, u8) {
        self.write.map_or((0, 0), |(lane, is_undef)| (1 << lane, if is_undef { ALL } else { 1 << lane }))
    }
}

struct Block {
    steps: Vec<Step>,
    /// It may also jump there, beside falling through.
    target: Option<usize>,
}

struct Function(Vec<Block>);

impl Function {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(8..24);
        let block = |_| Block {
            target: random.bool().then(|| random.usize(1..count)),
            steps: Vec::from_iter((0..random.usize(..2)).map(|_| Step {
                read: (random.u8(..4) > 0).then(|| random.u32(..LANES)),
                write: (random.u8(..3) > 0).then(|| (random.u32(..LANES), random.bool())),
            })),
        };
        let mut blocks: Vec<_> = (0..count).map(block).collect();
        blocks[0].steps.insert(0, Step { read: None, write: Some((0, true)) });
        blocks[count - 1].target = None;
        Self(blocks)
    }

    fn text(&self, name: u64) -> String {
        let mut out = format!("---\nname: f{name}\ntracksRegLiveness: true\nbody: |\n");
        for (number, block) in self.0.iter().enumerate() {
            writeln!(out, "  bb.{number}:").unwrap();
            for Step { read, write } in &block.steps {
                let result = write.map_or(String::new(), |(lane, is_undef)| {
                    format!("{}%0.sub{lane}:sgpr_96 = ", if is_undef { "undef " } else { "" })
                });
                let opcode = match (read, write) {
                    (_, None) => "S_NOP 0",
                    (None, _) if number % 2 == 1 => "IMPLICIT_DEF",
                    _ => "S_MOV_B32 0",
                };
                let read = read.map_or(String::new(), |lane| format!(", implicit %0.sub{lane}"));
                writeln!(out, "    {result}{opcode}{read}").unwrap();
            }
            out.extend(block.target.map(|to| format!("    S_CBRANCH_SCC1 %bb.{to}, implicit undef $scc\n")));
        }
        out + "    S_ENDPGM 0\n...\n"
    }

    /// By block, the lanes that some path has given a value, and some path reads.
    fn live_in(&self) -> Vec<u8> {
        let count = self.0.len();
        let (mut defined, mut wanted) = (vec![0; count], vec![0; count]);
        for (number, block) in (0..count).flat_map(|_| self.0.iter().enumerate()) {
            let successors = block.target.into_iter().chain((number + 1 < count).then_some(number + 1));
            let forwards = |lanes: u8, step: &Step| lanes & !step.masks().1 | step.masks().0;
            let at_exit = block.steps.iter().fold(defined[number], forwards);
            successors.clone().for_each(|next| defined[next] |= at_exit);
            let backwards =
                |lanes: u8, step: &Step| lanes & !step.masks().1 | step.read.map_or(0, |lane| 1 << lane);
            let at_exit = successors.fold(0, |lanes, next| lanes | wanted[next]);
            wanted[number] = block.steps.iter().rev().fold(at_exit, backwards);
        }
        defined.into_iter().zip(wanted).map(|(defined, wanted)| defined & wanted).collect()
    }
}

/// By block, the lanes that are live on entry in what llc prints for one function.
fn live_in_for_llc(printed: &str) -> Vec<u8> {
    let index = |text: &str| text.trim_end_matches(char::is_alphabetic).parse::<u32>().unwrap();
    // Values that do not touch get registers of their own.
    let ranges =
        printed.lines().filter(|line| line.starts_with('%')).flat_map(|line| line.split(" L").skip(1));
    let lanes_at = |point: u32| {
        let covers = |segment: &str| {
            let (start, end) = segment.split_once(':').unwrap().0.split_once(',').unwrap();
            (index(start)..index(end)).contains(&point)
        };
        let live = ranges.clone().filter(|range| range.split('[').skip(1).any(covers));
        let halves = live.fold(0, |all, range| all | u64::from_str_radix(&range[..16], 16).unwrap());
        (0..LANES).map(|lane| u8::from(halves >> (2 * lane) & 3 == 3) << lane).sum()
    };
    printed
        .lines()
        .filter_map(|line| line.split_once("\tbb."))
        .map(|(start, _)| lanes_at(index(start)))
        .collect()
}

/// The seeds of the functions in which llc loses a lane.
fn losses(mir: &str, functions: &[Function]) -> Vec<usize> {
    let output = llvm::run_llc(GPU, &["-x=mir", "-disable-verify", "-passes=print<live-intervals>"], mir);
    let printed = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{}", &printed[printed.len().saturating_sub(3000)..]);
    let theirs: Vec<_> = printed.split("* INTERVALS *").skip(1).map(live_in_for_llc).collect();
    assert_eq!(theirs.len(), functions.len());
    let loses = |&seed: &usize| {
        assert_eq!(theirs[seed].len(), functions[seed].0.len());
        functions[seed].live_in().iter().zip(&theirs[seed]).any(|(ours, theirs)| ours & !theirs != 0)
    };
    (0..functions.len()).filter(loses).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_loses_a_lane_only_without_the_repair() {
    let functions: Vec<_> = (0..400).map(Function::new).collect();
    let mir: String = functions.iter().zip(0..).map(|(function, seed)| function.text(seed)).collect();
    let written = optimise(Pipeline::none(), GPU, &mir);
    assert!(!losses(&mir, &functions).is_empty(), "llc needs no repair");
    assert_eq!(losses(&written, &functions), [0; 0]);
    assert_eq!(optimise(Pipeline::none(), GPU, &written), written, "repaired twice");
}

/// A loop whose last block moves `sub0` to `sub1`. Its first block writes `sub0` if `skip` does not jump over that.
fn rotating(skip: &str) -> String {
    format!(
        "name: f
tracksRegLiveness: true
body: |
  bb.0:
    undef %0.sub1:sgpr_64 = S_MOV_B32 5
  bb.1:
    S_NOP 0, implicit killed %0.sub1
    {skip}
  bb.2:
    undef %0.sub0:sgpr_64 = S_MOV_B32 7
  bb.3:
    undef %0.sub1:sgpr_64 = COPY %0.sub0
    S_CBRANCH_SCC1 %bb.1, implicit undef $scc
  bb.4:
    S_ENDPGM 0
"
    )
}

#[test]
fn the_flag_goes_only_where_a_read_may_follow() {
    let harmless = rotating("S_NOP 1");
    compare(&harmless, &optimise(Pipeline::none(), GPU, &harmless)).unwrap();
    let exposed = rotating("S_CBRANCH_SCC1 %bb.3, implicit undef $scc");
    let expected =
        exposed.replace("killed ", "").replace("undef %0.sub1:sgpr_64 = COPY", "%0.sub1:sgpr_64 = COPY");
    compare(&expected, &optimise(Pipeline::none(), GPU, &exposed)).unwrap();
}

#[test]
fn an_implicit_def_keeps_no_lane_alive() {
    let exposed = rotating("S_CBRANCH_SCC1 %bb.3, implicit undef $scc").replace("killed ", "").replace(
        "undef %0.sub1:sgpr_64 = COPY %0.sub0",
        "S_NOP 0, implicit %0.sub0\n    undef %0.sub1:sgpr_64 = IMPLICIT_DEF",
    );
    let expected = exposed.replace("undef %0.sub1:sgpr_64 = IMPLICIT_DEF", "%0:sgpr_64 = IMPLICIT_DEF");
    compare(&expected, &optimise(Pipeline::none(), GPU, &exposed)).unwrap();
}
