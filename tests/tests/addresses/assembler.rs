//! What an instruction touches according to LLVM's tools alone: llc encodes it, llvm-objdump prints the
//! encoding, and llvm-mc says whether that text is valid.

use std::ops::Range;
use std::process::{Command, Output};

use wavelift::components::target::Target;
use wavelift_tests::llvm::run_llc;

use crate::instance::Instance;

/// Stands between instructions. If the GPU lacks one, its bytes may be decoded together with the first line.
const SEPARATOR: &str = "    S_NOP 0\n    S_NOP 0\n    S_NOP 0\n    S_SLEEP 77\n";

/// An instruction in assembly.
#[derive(Clone, Debug, Default)]
pub struct Printed {
    pub text: String,
    pub is_valid: bool,
}

fn run_tool(tool: &str, arguments: &[&str], input: &[u8]) -> Output {
    let file = tempfile::NamedTempFile::new().expect("a temporary file can be made");
    std::fs::write(&file, input).expect("a temporary file can be written");
    Command::new(tool).args(arguments).arg(file.path()).output().expect("the tool can be run")
}

fn emit(target: Target, instances: &[Instance], file_type: &str) -> Vec<u8> {
    let body: String = instances.iter().map(|it| format!("    {}\n{SEPARATOR}", it.text('$'))).collect();
    let mir = format!("---\nname: f\nbody: |\n  bb.0:\n{body}...\n");
    let output = run_llc(target.gpu(), &["-x=mir", "-start-after=branch-relaxation", file_type], &mir);
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.lines().filter(|line| !line.starts_with([' ', '\t', '#'])).take(14);
    assert!(output.status.success(), "{target:?}: {}, {:#?}", output.status, Vec::from_iter(complaint));
    output.stdout
}

/// Some pseudos have no encoding on any GPU. In assembly llc prints an empty line for them.
pub fn with_encodings(target: Target, instances: &[Instance]) -> Vec<Instance> {
    let assembly = String::from_utf8(emit(target, instances, "-filetype=asm")).expect("assembly is text");
    let chunks = instances.iter().zip(assembly.split("s_sleep"));
    chunks.filter(|(_, chunk)| !chunk.contains("\n\t\n")).map(|(it, _)| *it).collect()
}

/// Each instance in assembly; `None` where it is no instruction of the GPU.
pub fn print(target: Target, instances: &[Instance]) -> Vec<Option<Printed>> {
    let object = emit(target, instances, "-filetype=obj");
    let cpu = format!("--mcpu={}", target.gpu());
    let listing = run_tool("llvm-objdump-22", &["-d", "-z", &cpu], &object).stdout;
    let listing = String::from_utf8_lossy(&listing);
    let lines = listing.lines().filter_map(|line| Some(line.strip_prefix('\t')?.split("//").next()?.trim()));
    let lines: Vec<_> = lines.collect();
    // The disassembler remarks on an operand that it cannot make sense of.
    let is_decoded = |line: &str| !line.starts_with(".long") && !line.contains("/*");
    let chunks = lines.split(|&line| line == "s_sleep 0x4d").take(instances.len());
    let texts: Vec<_> = chunks
        .map(|chunk| chunk.first().copied().filter(|first| chunk.len() == 4 && is_decoded(first)))
        .collect();
    assert_eq!(texts.len(), instances.len());

    let source: String = texts.iter().map(|text| format!("{}\n", text.unwrap_or_default())).collect();
    let errors =
        run_tool("llvm-mc-22", &["--triple=amdgcn-amd-amdhsa", &cpu, "-o", "-"], source.as_bytes()).stderr;
    let errors = String::from_utf8_lossy(&errors);
    let mut printed: Vec<_> =
        texts.iter().map(|text| text.map(|text| Printed { text: text.to_owned(), is_valid: true })).collect();
    for error in errors.lines().filter(|line| line.contains(": error: ")) {
        let line: usize = error.split(':').nth(1).and_then(|line| line.parse().ok()).expect("a line number");
        let entry = &mut printed[line - 1];
        *entry =
            entry.take().filter(|_| error.contains("offset")).map(|it| Printed { is_valid: false, ..it });
    }
    printed
}

impl Printed {
    pub fn mnemonic(&self) -> &str {
        self.text.split(' ').next().unwrap_or_default()
    }

    /// Whether the mnemonic has one of these words, or the instruction such a modifier.
    pub fn says(&self, words: &[&str]) -> bool {
        self.text.split([' ', '_']).any(|word| words.contains(&word))
    }

    /// The bytes of one element, by the mnemonic.
    pub fn size(&self) -> i64 {
        let of_word = |word: &str| match word {
            "format" => Some(16),
            "byte" | "ubyte" | "sbyte" => Some(1),
            "short" | "ushort" | "sshort" => Some(2),
            "dword" | "pk" => Some(4),
            "x2" => Some(8),
            _ => match word.strip_prefix("dwordx") {
                Some(dwords) => Some(4 * dwords.parse::<i64>().ok()?),
                None => Some(word.strip_prefix(['b', 'i', 'u', 'f'])?.parse::<i64>().ok()? / 8),
            },
        };
        self.mnemonic().split('_').find_map(of_word).unwrap_or(4)
    }

    fn number(&self, modifier: &str) -> Option<i64> {
        let read = |text: &str| match text.split_once("0x") {
            Some((sign, digits)) => i64::from_str_radix(&format!("{sign}{digits}"), 16).ok(),
            None => text.parse().ok().filter(|_| !modifier.is_empty()),
        };
        self.text.split([' ', ',']).find_map(|word| read(word.strip_prefix(modifier)?))
    }

    /// The bytes touched, counted from the address in registers. `None` if the ISA guides leave them open.
    pub fn bytes(&self, target: Target) -> Option<Vec<Range<i64>>> {
        let (mnemonic, size) = (self.mnemonic(), self.size());
        let starts = if ["read2", "write2", "wrxchg2", "2addr"].iter().any(|word| mnemonic.contains(word)) {
            let unit =
                if mnemonic.contains("st64") || mnemonic.contains("stride64") { 64 * size } else { size };
            ["offset0:", "offset1:"].map(|modifier| self.number(modifier).unwrap_or(0) * unit).to_vec()
        } else {
            vec![self.number("offset:").or_else(|| self.number("")).unwrap_or(0)]
        };
        let is_misaligned = mnemonic.starts_with("s_") && starts[0] % size.min(4) != 0;
        let is_gfx10_1 = target.gpu().replace('-', "").starts_with("gfx101");
        let may_be_ignored = is_gfx10_1 && mnemonic.starts_with("flat_") && starts[0] != 0;
        (self.is_valid && !is_misaligned && !may_be_ignored)
            .then(|| starts.iter().map(|&start| start..start + size).collect())
    }
}
