"""What becomes of real kernels, beside Triton's own builds."""

import re

import pytest

import wavelift.triton
from kernels import KERNELS

CASES = [
    ("attention_d128", "gfx942"),
    ("attention_causal", "gfx950"),
    ("attention_dq", "gfx1100"),
    ("matmul_int4", "gfx90a"),
    ("selective_scan", "gfx1151"),
    ("layer_norm", "gfx1201"),
    ("inline_assembly", "gfx942"),
    ("atomics", "gfx1100"),
    ("call", "gfx942"),
]

#: The fields of a descriptor and of the metadata that follow from the registers or the code's length.
ALLOCATED = re.compile(r"next_free|accum_offset|reserve_|inst_pref|private_segment|gpr_count|spill_count|dynamic_stack")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def both(name, gpu, **options):
    with wavelift.triton.disabled():
        plain = KERNELS[name].compile(gpu, **options)
    return plain, KERNELS[name].compile(gpu, **options)


def interface(kernel):
    assembly = kernel.asm["amdgcn"]
    descriptor = re.findall(r"\.amdhsa_\w+ .*", assembly)
    metadata = assembly[assembly.index(".amdgpu_metadata") : assembly.index(".end_amdgpu_metadata")].splitlines()
    return [line for line in descriptor + metadata if "user_sgpr" in line or not ALLOCATED.search(line)]


def spills(kernel):
    return int(re.search(r"\.vgpr_spill_count: +(\d+)", kernel.asm["amdgcn"])[1])


@pytest.mark.parametrize(("name", "gpu"), CASES)
def test_a_kernel_is_launched_as_tritons_own_and_spills_no_more(name, gpu):
    plain, ours = both(name, gpu)
    comparison = wavelift.triton.comparison(ours)
    assert comparison.wavelift is not None, comparison.reason
    assert interface(ours) == interface(plain)
    assert spills(ours) <= spills(plain) == comparison.triton.vgpr_spills
    assert ours.asm["hsaco"].startswith(b"\x7fELF")
    assert (ours.asm["hsaco"] == plain.asm["hsaco"]) == (comparison.kept == "triton")
    assert "\t.loc\t" in ours.asm["amdgcn"]
    assert wavelift.triton.comparison(plain) is None


def test_attention_spills_far_less():
    plain, ours = both("attention_backward", "gfx1151")
    assert spills(ours) < spills(plain) / 2
    assert wavelift.triton.comparison(ours).allocator == "wavelift"


@pytest.mark.parametrize("fuses", [True, False])
def test_products_are_fused_just_where_triton_fuses_them(fuses):
    def counts(kernel):
        code = kernel.asm["amdgcn"]
        return [len(re.findall(rf"\bv_(?:pk_)?{name}_f32", code)) for name in ("fma\\w*", "mul", "add")]

    plain, ours = both("rms_norm", "gfx942", enable_fp_fusion=fuses)
    assert wavelift.triton.comparison(ours).kept == "wavelift"
    assert counts(ours) == counts(plain)


def test_denormals_are_flushed_just_where_triton_flushes_them():
    plain, ours = both("add", "gfx942", allow_flush_denorm=True)
    assert wavelift.triton.comparison(ours).kept == "wavelift"
    assert interface(ours) == interface(plain)


def test_a_barrier_waits_for_no_more_than_tritons():
    plain, ours = both("matmul_int8", "gfx1100")
    assert wavelift.triton.comparison(ours).kept == "wavelift"
    assert ours.asm["amdgcn"].count("buffer_gl0_inv") == plain.asm["amdgcn"].count("buffer_gl0_inv")
