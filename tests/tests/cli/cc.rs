//! `wavelift cc`, beside the compiler alone.

use std::fs;

use wavelift::llc::Interface;
use wavelift::stats::{Record, read_records};
use wavelift_tests::llvm;

use crate::sandbox::{Ran, Sandbox, binary, workspace};

const OPENCL: &str = "--target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib";
const HIP: &str = "-x hip -nogpuinc -nogpulib -O3 --offload-arch=gfx90a:xnack+ --offload-arch=gfx90a:xnack- \
    --offload-arch=gfx1100";
/// clang names each compilation by a hash of its arguments, among which is the launcher's `-###`.
const SAME_NAME: &str = "-cuid=one";

/// What the host's side of a kernel needs from HIP's headers.
const RUNTIME: &str = r#"struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
"#;

fn with_sources() -> Sandbox {
    let (sandbox, kernels) = (Sandbox::new(), workspace().join("examples/kernels"));
    sandbox.write("blur.cl", fs::read(kernels.join("source/blur.gfx942.cl")).unwrap());
    sandbox.write("run time.h", RUNTIME);
    let gravity = fs::read_to_string(kernels.join("plugin/gravity.hip")).unwrap();
    sandbox.write("gravity.hip", format!("#include \"run time.h\"\n{gravity}"));
    sandbox
}

fn compilers() -> impl Iterator<Item = String> {
    llvm::releases().into_iter().map(|release| format!("clang-{}", release.number()))
}

/// Names and contents.
type Files = Vec<(String, Vec<u8>)>;

impl Sandbox {
    /// Runs a command alone and under the launcher. Gives what each printed, and wrote to the folder `out`.
    fn both(&self, launcher: &str, command: &str) -> [(Ran, Files); 2] {
        ["", launcher].map(|before| {
            (self.shell(&format!("rm -rf out; mkdir out; {before} {command}")), self.contents("out"))
        })
    }

    fn records(&self) -> Vec<Record> {
        read_records(&self.read("run.jsonl")).unwrap()
    }
}

const LAUNCHER: &str = "\"$WAVELIFT\" cc --stats run.jsonl";

#[test]
#[ignore = "needs LLVM 19"]
fn opencl_keeps_its_interface_its_lines_and_its_dependencies() {
    for clang in compilers() {
        let sandbox = with_sources();
        let [(_, plain), (ran, ours)] =
            sandbox.both(LAUNCHER, &format!("{clang} {OPENCL} -O3 -g -MD -S blur.cl -o out/k.s"));
        assert_eq!((ran.succeeds().stderr.as_str(), &ours[0]), ("", &plain[0]), "{clang}");
        let [plain, ours] = [plain, ours].map(|mut files| String::from_utf8(files.remove(1).1).unwrap());
        assert_eq!(Interface::of(&ours).difference(&Interface::of(&plain)), None);
        assert!(ours.contains("; Occupancy: 8") && ours != plain, "{clang}");
        assert!(ours.contains("\t.loc\t") && ours.contains(".debug_info"), "{clang}");
        assert_eq!(sandbox.records()[0].built_by.as_deref(), Some("default"));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn it_allocates_unless_an_option_or_the_environment_says_no() {
    let sandbox = with_sources();
    for (variable, option, allocator) in
        [("", "", "wavelift"), ("", "--no-allocate", "llc"), ("--no-allocate", "", "llc")]
    {
        let command = format!("clang-22 {OPENCL} -O3 -c blur.cl -o k.o");
        sandbox.shell(&format!("WAVELIFT_OPTIONS={variable} {LAUNCHER} {option} {command}")).succeeds();
        let Record { built_by, allocated_by, .. } = sandbox.records().remove(0);
        assert_eq!((built_by.as_deref(), allocated_by.as_deref()), (Some("default"), Some(allocator)));
    }
}

#[test]
#[ignore = "needs LLVM 19"]
fn hip_for_several_gpus_gives_one_object_with_each() {
    for clang in compilers() {
        let sandbox = with_sources();
        let [(_, plain), (ran, ours)] =
            sandbox.both(LAUNCHER, &format!("{clang} {HIP} -MMD -c gravity.hip -o out/k.o"));
        assert_eq!((ran.succeeds().stderr.as_str(), &ours[0]), ("", &plain[0]), "{clang}");
        let object = String::from_utf8_lossy(&ours[1].1);
        for id in ["gfx90a:xnack+", "gfx90a:xnack-", "gfx1100"] {
            // Once in the bundle's index, and once in the code object's own metadata.
            assert_eq!(object.matches(&format!("amdgcn-amd-amdhsa--{id}")).count(), 2, "{clang}: {id}");
        }
        let files: Vec<_> = sandbox.records().into_iter().map(|record| record.file).collect();
        assert_eq!(files, ["gravity.hip", "gravity.hip:xnack+", "gravity.hip:xnack-"]);
    }
}

const SETTINGS: [&str; 5] = [
    "-O3",
    "-O1 -g -ffunction-sections -fdata-sections -fstack-size-section",
    "-Os -gline-tables-only -ffp-contract=fast -mllvm -amdgpu-kernarg-preload-count=2",
    "-O2 -cl-fast-relaxed-math -mcode-object-version=4 -Xclang -target-feature -Xclang -xnack",
    "-O3 -ffp-contract=off -gdwarf-4 -fno-addrsig",
];

/// The llc of `clang`, which first runs these shell commands.
fn script_llc(sandbox: &Sandbox, clang: &str, commands: &str) {
    let llc = clang.replace("clang", "llc");
    sandbox.script("llc", &format!("LLC={llc}\n{commands}\nexec $LLC \"$@\""));
}

/// The guard cannot see this: a setting that llc misses may change the code, and not the interface.
#[test]
#[ignore = "needs LLVM 19"]
fn with_the_flags_that_it_gets_llc_alone_makes_clangs_very_object() {
    let uncut = r#"case "$*" in *-stop-before*)
        for word; do shift; case $word in -stop-before*) ;; *) set -- "$@" "$word";; esac; done
        $LLC -filetype=obj "$@" >uncut.o; exit 1;; esac"#;
    for clang in compilers() {
        let sandbox = with_sources();
        script_llc(&sandbox, &clang, uncut);
        sandbox.write(
            "sum.cl",
            "kernel void sum(global float *p) { float x = p[0] * p[1]; p[2] = x + p[3] / p[4]; }",
        );
        for (settings, source) in SETTINGS.into_iter().flat_map(|it| [(it, "blur.cl"), (it, "sum.cl")]) {
            let command = format!("{clang} {OPENCL} {settings} -c {source} -o out/k.o");
            let [(_, plain), (ran, kept)] = sandbox.both("\"$WAVELIFT\" cc --llc ./llc", &command);
            ran.succeeds().says("wavelift: warning: ").says("left to plain llc");
            assert!(kept == plain, "the plain build of {command}");
            assert!(fs::read(sandbox.path("uncut.o")).unwrap() == plain[0].1, "llc's build of {command}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_guard_keeps_clangs_build_if_ours_is_launched_otherwise() {
    let sandbox = with_sources();
    script_llc(
        &sandbox,
        "clang-22",
        r#"case "$*" in *=asm*) $LLC "$@" | sed s/global_buffer/by_value/; exit;; esac"#,
    );
    let command = format!("clang-22 {OPENCL} -O3 -c blur.cl -o out/k.o");
    let [(_, plain), (ran, kept)] = sandbox.both(&format!("{LAUNCHER} --llc ./llc"), &command);
    ran.succeeds().says("is not launched as the plain one is");
    assert!(kept == plain);
    assert_eq!(sandbox.records()[0].built_by.as_deref(), Some("llc"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn other_commands_and_failures_are_the_compilers_own() {
    let sandbox = with_sources();
    sandbox.write("host.c", "int main(void) { int unused; }");
    sandbox.write("empty.hip", "#warning host code alone\nint three() { return 3; }");
    sandbox.write("wrong.cl", "kernel void k() { undeclared(); }");
    sandbox.write("late.cl", "kernel void k() { __asm volatile(\"v_no_such_thing\"); }");
    for arguments in [
        "-Wall -c host.c -o out/k.o",
        "-c missing.hip",
        &format!("{HIP} {SAME_NAME} -c empty.hip -o out/k.o"),
        &format!("{HIP} -fgpu-rdc -c gravity.hip -o out/k.o"),
        &format!("{HIP} -E gravity.hip"),
        &format!("{OPENCL} -O3 -c wrong.cl -o out/k.o"),
        &format!("{OPENCL} -O3 -c late.cl -o out/k.o"),
        &format!("{OPENCL} -O0 -c blur.cl -o out/k.o"),
        &format!("{OPENCL} -O3 -c -emit-llvm blur.cl -o out/k.bc"),
        &format!("{OPENCL} -O3 -c -g -gsplit-dwarf blur.cl -o out/k.o"),
        &format!("{OPENCL} -O3 -S -mllvm -amdgpu-sched-strategy=max-ilp blur.cl -o -"),
        &format!("{OPENCL} -mcpu=gfx803 -O3 -S blur.cl -o -"),
        &format!("{OPENCL} -O3 -S -x cl - -o - <blur.cl"),
        &format!("{OPENCL} -O3 -S blur.cl -o out/missing/k.s"),
    ] {
        let [plain, ours] = sandbox
            .both(LAUNCHER, &format!("clang-22 {arguments}"))
            .map(|(ran, files)| (ran.status, ran.stderr, ran.stdout, files));
        assert!(ours == plain, "{arguments}: {}", ours.1);
    }
    let [plain, ours] = sandbox
        .both(&format!("WAVELIFT_DISABLE=1 {LAUNCHER}"), &format!("clang-22 {OPENCL} -S blur.cl -o -"));
    assert_eq!(ours.0.stdout, plain.0.stdout);
    sandbox.run("cc no-such-compiler -c host.c").exits(127).says("cannot run no-such-compiler");
}

#[test]
#[ignore = "needs LLVM 19"]
fn warnings_are_shown_once_and_a_wrong_llc_is_not_used() {
    let sandbox = with_sources();
    sandbox.write("options", format!("{OPENCL} -O3\n-lunused -S blur.cl -o -"));
    sandbox.write("blur.cl", format!("#warning mind\n{}", sandbox.read("blur.cl")));
    let [(plain, _), (ours, _)] = sandbox.both(LAUNCHER, "clang-22 @options");
    assert_eq!(ours.stderr, plain.stderr);
    ours.says("mind").says("-lunused").prints("; Occupancy: 8");
    let remarks = "cc clang-22 @options -Rpass-analysis=kernel-resource-usage";
    sandbox.run(remarks).succeeds().says("Occupancy [waves/SIMD]: 8");
    let ran = sandbox.run("cc --llc llc-19 clang-22 @options").succeeds();
    assert_eq!(ran.says("llc-19 is from LLVM 19, and the compiler is not").stdout, plain.stdout);
}

#[test]
#[ignore = "needs LLVM 19"]
fn make_and_cmake_take_it_as_a_launcher() {
    for clang in compilers() {
        let sandbox = with_sources();
        sandbox
            .write("Makefile", format!("k.o: gravity.hip\n\t$(CXX) {HIP} -MMD -c $< -o $@\n-include k.d\n"));
        let make = format!("WAVELIFT_STATS=run.jsonl make CXX='{} cc {clang}'", binary().display());
        sandbox.shell(&make).succeeds();
        assert_eq!(sandbox.records().len(), 3);
        sandbox.shell(&format!("{make} -q")).succeeds();
        sandbox.shell(&format!("{make} -q -W 'run time.h'")).exits(1);

        sandbox.write("host.cpp", "int three() { return 3; }");
        sandbox.write(
            "CMakeLists.txt",
            format!(
                "cmake_minimum_required(VERSION 3.20)\nproject(demo CXX)\nadd_library(demo gravity.hip host.cpp)\n\
                 set_source_files_properties(gravity.hip PROPERTIES LANGUAGE CXX)\n\
                 set_source_files_properties(gravity.hip PROPERTIES COMPILE_FLAGS \"{HIP}\")\n"
            ),
        );
        let launcher = format!("-DCMAKE_CXX_COMPILER_LAUNCHER=\"$WAVELIFT;cc\" -DCMAKE_CXX_COMPILER={clang}");
        sandbox.shell(&format!("rm run.jsonl && cmake -B build {launcher}")).succeeds();
        sandbox
            .shell("WAVELIFT_STATS=$PWD/run.jsonl cmake --build build -j2")
            .succeeds()
            .prints("Built target demo");
        assert_eq!(sandbox.records().len(), 3, "{clang}");
    }
}

#[test]
#[ignore = "needs LLVM 19"]
fn products_are_fused_just_where_clang_fuses_them() {
    let kernel = "extern \"C\" __attribute__((global)) void k(float *a) {
        #pragma clang fp contract(off)
        float product = a[0] * a[1];
        a[2] += product;
    }";
    let settings = [
        "",
        "-ffast-math",
        "-ffast-math -save-temps",
        "-cl-fast-relaxed-math",
        "-cl-fast-relaxed-math -ffp-contract=off",
        "-mno-amdgpu-ieee -fno-honor-nans",
    ];
    for clang in compilers() {
        let sandbox = Sandbox::new();
        sandbox.write("k.hip", kernel);
        let fused = settings.map(|flags| {
            let device = "-nogpuinc -nogpulib -O3 --offload-arch=gfx942 --offload-device-only";
            let [plain, ours] =
                sandbox.both("\"$WAVELIFT\" cc -v", &format!("{clang} {device} {flags} -S k.hip -o -"));
            assert_eq!(ours.0.stdout.contains("v_fma"), plain.0.stdout.contains("v_fma"), "{clang} {flags}");
            ours.0.says("k (gfx942): VGPRs").stdout.contains("v_fma")
        });
        assert!(fused.contains(&true) && fused.contains(&false));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_pipe_is_read_once_and_another_launcher_is_not_asked_for_the_jobs() {
    let sandbox = with_sources();
    let command = format!("clang-22 {OPENCL} -O3 -ffast-math -S -o -");
    let piped = format!("mkfifo pipe && (cat blur.cl >pipe &) && {LAUNCHER} {command} -x cl pipe");
    sandbox.shell(&piped).succeeds().prints(".amdhsa_kernel blur");

    sandbox.script("cache", "echo \"$*\" >>asked; exec \"$@\"");
    sandbox.shell("ln -s \"$WAVELIFT\" wavelift-cc").succeeds();
    sandbox.shell(&format!("./wavelift-cc -v ./cache {command} blur.cl")).succeeds().says("blur (gfx942)");
    assert!(!sandbox.path("asked").exists());
}

#[test]
#[ignore = "needs LLVM 22"]
fn under_fast_math_each_half_speaks_once() {
    let sandbox = with_sources();
    sandbox.write("blur.cl", format!("#warning mind\n{}", sandbox.read("blur.cl")));
    let flags = "-O3 -ffast-math -Rpass-analysis=kernel-resource-usage -c blur.cl -o /dev/null";
    let said = sandbox.run(&format!("cc clang-22 {OPENCL} {flags}")).succeeds().stderr;
    assert_eq!(
        ["warning: mind", "Function Name: blur"].map(|text| said.matches(text).count()),
        [1, 1],
        "{said}"
    );
}
