"""Switching on and off, the cache, and failures. Each test runs a program of its own."""

import json
import subprocess
import textwrap

import pytest

import wavelift

KERNEL = """
from kernels import KERNELS

def builder(name="add", **options):
    metadata = KERNELS[name].compile("gfx942", **options).metadata
    return getattr(metadata, "wavelift_comparison", {"kept": "off"})["kept"]
"""


def program(text, first="import wavelift.triton"):
    return f"{first}\n{KERNEL}\n{textwrap.dedent(text)}"


def test_the_command_is_installed():
    assert subprocess.check_output([wavelift.executable(), "--version"], text=True).startswith("wavelift ")


@pytest.mark.parametrize("first", ["import wavelift.triton", "import triton, wavelift.triton"])
def test_one_import_switches_it_on_and_nothing_is_printed(python, first):
    ran = python(program("print(builder())", first))
    assert (ran.stdout, ran.stderr) == ("wavelift\n", "")


def test_it_reaches_a_program_and_its_workers_from_outside(python):
    text = """
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(builder(), pool.apply(builder, ["atomics"]))
    """
    unedited = program(text, first="")
    assert python(unedited).stdout == "off off\n"
    assert python(unedited, before=["-m", "wavelift.triton"]).stdout == "wavelift wavelift\n"
    assert python(unedited, WAVELIFT_TRITON="1").stdout == "wavelift wavelift\n"
    assert python(unedited, WAVELIFT_TRITON="1", WAVELIFT_DISABLE="1").stdout == "off off\n"


def test_the_cache_keeps_the_builds_apart(python, tmp_path):
    def entries(**variables):
        text = "with wavelift.triton.disabled():\n    print(builder())\nprint(builder())"
        ran = python(program(text), WAVELIFT_LOG="1", **variables)
        assert ran.stdout == "off\nwavelift\n"
        assert ran.stderr.count("wavelift: add (gfx942): VGPRs ") == 1
        return len(list(tmp_path.glob("cache/*/add.hsaco")))

    assert [entries(), entries(), entries(WAVELIFT_OPTIONS="--no-remat"), entries()] == [2, 2, 3, 3]
    assert entries(WAVELIFT_OPTIONS="--no-allocate") == 4


ALLOCATOR = """
    comparison = wavelift.triton.comparison(KERNELS["add"].compile("gfx942"))
    print(comparison.kept, comparison.allocator, comparison.allocator_reason)
"""


def test_it_allocates_unless_it_is_told_not_to(python):
    assert python(program(ALLOCATOR)).stdout == "wavelift wavelift None\n"
    ran = python(program(ALLOCATOR), WAVELIFT_OPTIONS="--no-remat --no-allocate")
    assert (ran.stdout, ran.stderr) == ("wavelift llvm wavelift's allocator is switched off\n", "")


#: What is done to an allocation, the reason that this gives, and how many warnings.
BAD_ALLOCATIONS = [
    ("exit 3", "status 3", 1),
    ('sed -i s/S_ENDPGM/S_NO_SUCH_THING/ "$6"', "while ", 1),
    ("sed -i 's/S_ENDPGM 0/&, implicit-def $vgpr255/' \"$6\"", "waves, not", 0),
]


@pytest.mark.parametrize(("fault", "reason", "warnings"), BAD_ALLOCATIONS)
def test_the_schedule_outlives_a_bad_allocation(python, faulty, tmp_path, fault, reason, warnings):
    command = faulty(f'"$REAL" "$@" && case "$*" in *--pass=allocate*) {fault};; esac')
    ran = python(program(ALLOCATOR), WAVELIFT_BINARY=command, WAVELIFT_STATS="run.jsonl")
    assert ran.stdout.startswith("wavelift llvm ") and reason in ran.stdout
    assert ran.stderr.count("WaveliftWarning: wavelift left the registers of `add` to LLVM's") == warnings
    record = json.loads((tmp_path / "run.jsonl").read_text())
    assert (record["built_by"], record["allocated_by"]) == ("wavelift", "llc") and reason in record["why_llc"]


def test_a_worker_that_was_killed_leaves_nothing_in_the_cache(python, faulty):
    command = faulty('mkdir once 2>/dev/null && kill -KILL $PPID; exec "$REAL" "$@"')
    builders = [python(program("print(builder())"), WAVELIFT_BINARY=command).stdout for _ in range(2)]
    assert builders == ["triton\n", "wavelift\n"]


def test_a_patch_to_tritons_last_stages_is_not_lost(python):
    text = """
        from triton.backends.amd.compiler import HIPBackend
        own = HIPBackend.make_amdgcn
        HIPBackend.make_amdgcn = staticmethod(lambda ir, *rest: own(ir.replace("fadd", "fmul"), *rest))
        print("add_f32" in KERNELS["add"].compile("gfx942").asm["amdgcn"])
    """
    assert python(program(text)).stdout == "False\n"


def test_threads_and_forks_each_get_their_own_kernel(python):
    text = """
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor

        def size(n):
            kernel = KERNELS["add"].compile("gfx942", N=n)
            assert wavelift.triton.comparison(kernel).wavelift is not None
            return kernel.asm["amdgcn"].count("buffer_store")

        print(size(1024))
        with ThreadPoolExecutor(3) as threads:
            print(*threads.map(size, [2048, 4096, 8192]))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map(size, [16384, 32768]))
        print(size(512))
    """
    ran = python(program(text))
    assert (ran.stdout, ran.stderr) == ("1\n2 4 8\n16 32\n1\n", "")


def test_an_earlier_hook_still_runs_and_other_back_ends_are_left_alone(python):
    text = """
        from triton.backends import backends
        print(builder(), "amdgcn" in seen, backends["nvidia"].compiler is nvidia)
        seen.clear()
        with wavelift.triton.disabled():
            print(builder(), "amdgcn" in seen)
    """
    first = """
        import triton
        seen, nvidia = set(), triton.backends.backends["nvidia"].compiler
        def hook(backend=None, stages=None, *rest):
            return ("key", "hash") if stages is None else seen.update(stages)
        triton.knobs.runtime.add_stages_inspection_hook = hook
        import wavelift.triton
    """
    assert python(program(text, textwrap.dedent(first))).stdout == "wavelift True True\noff True\n"


FAULTS = {
    "status 3": "exit 3",
    "running LLVM": '"$REAL" "$@" && sed -i s/S_ENDPGM/S_NO_SUCH_THING/ "$6"',
    "not launched as the plain one": '"$REAL" "$@" && sed -i "s/ldsSize: .*/ldsSize: 64/" "$6"',
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_failure_gives_tritons_build_and_one_warning(python, faulty, cause):
    text = "print(builder(), builder(N=2048))"
    ran = python(program(text), before=["-W", "error::RuntimeWarning"], WAVELIFT_BINARY=faulty(FAULTS[cause]))
    assert ran.stdout == "triton triton\n"
    assert ran.stderr.count("WaveliftWarning") == 1, ran.stderr
    assert cause in ran.stderr or "building" in ran.stderr


def test_an_unknown_triton_is_left_alone(python):
    ran = python(program("print(builder())", "import triton; triton.__version__ = '4.2.0'; import wavelift.triton"))
    assert ran.stdout == "off\n"
    assert ran.stderr.count("WaveliftWarning: wavelift is off") == 1


def test_statistics_are_kept_for_diff(python, tmp_path):
    python(program("builder(); builder('atomics')"), WAVELIFT_STATS="run.jsonl")
    records = [json.loads(line) for line in (tmp_path / "run.jsonl").read_text().splitlines()]
    assert [(each["function"], each["gpu"], each["built_by"]) for each in records] == [
        ("add", "gfx942", "wavelift"),
        ("locked_sum", "gfx942", "wavelift"),
    ]
    assert all(each["allocated_by"] == "wavelift" for each in records)
    assert all(each["allocation"]["occupancy"] and each["after"]["vgpr"] for each in records)
    subprocess.run([wavelift.executable(), "diff", "run.jsonl", "run.jsonl"], cwd=tmp_path, check=True)
