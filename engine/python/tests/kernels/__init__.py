"""The kernels that the package is tested and measured on, with their tuning for each kind of GPU."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from . import attention, matmul, rows, special

GPUS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201")

# By convention here, a pointer's name is capitalised. These are the arguments that are not tensors of the
# kernel's element type, or integers.
TYPES = {
    **dict.fromkeys(["Lse", "Delta", "Mean", "Scale", "DWeight", "DBias", "Loss", "Gates"], "*fp32"),
    **dict.fromkeys(["Rates", "Decay", "Total", "AScales", "BScales"], "*fp32"),
    **dict.fromkeys(["Pages", "Lengths", "Packed", "Tokens", "Experts", "Chosen", "Counts", "Labels"], "*i32"),
    **dict.fromkeys(["scale", "low", "high"], "fp32"),
}


@dataclass(frozen=True)
class Kernel:
    function: Any
    #: Constants in capitals, and Triton's options.
    tuning: dict[str, Any]
    #: What differs on RDNA, whose waves are half as wide.
    rdna: dict[str, Any] = field(default_factory=dict)
    element: str = "fp16"
    types: dict[str, str] = field(default_factory=dict)

    def compile(self, gpu: str, **options: Any) -> Any:
        """Compiles it as a launch would, with aligned tensors of under 2 GB."""
        is_rdna = len(gpu) > len("gfx942")
        tuning = self.tuning | (self.rdna if is_rdna else {}) | options
        signature, constants, attributes = {}, {}, {}
        for index, parameter in enumerate(self.function.params):
            name = parameter.name
            if parameter.is_constexpr:
                signature[name], constants[name] = "constexpr", tuning.pop(name, parameter.default)
                continue
            signature[name] = (TYPES | self.types).get(name, f"*{self.element}" if name[0].isupper() else "i32")
            if signature[name] != "fp32":
                attributes[index,] = [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * name[0].isupper()
        source = ASTSource(self.function, signature, constants, attributes)
        return triton.compile(source, target=GPUTarget("hip", gpu, 32 if is_rdna else 64), options=tuning)


def tuned(warps: int, stages: int = 1, waves: int = 0, **constants: Any) -> dict[str, Any]:
    return {"num_warps": warps, "num_stages": stages, "waves_per_eu": waves, **constants}


HALF_ROWS = {"BM": 64, "BN": 32}

KERNELS = {
    "attention_d64": Kernel(attention.forward, tuned(4, 2, 2, BM=128, BN=64, D=64), {"BN": 32}),
    "attention_d128": Kernel(attention.forward, tuned(4, 1, 2, BM=128, BN=64, D=128), HALF_ROWS),
    "attention_causal": Kernel(
        attention.forward, tuned(8, 2, 2, BM=256, BN=64, D=128, CAUSAL=True), {"BM": 128, "BN": 32}, "bf16"
    ),
    "attention_d256": Kernel(attention.forward, tuned(4, BM=128, BN=32, D=256, CAUSAL=True), HALF_ROWS),
    "attention_window": Kernel(
        attention.forward, tuned(4, 1, 3, BM=128, BN=64, D=64, CAUSAL=True, WINDOW=1024, ALIBI=True), {"BM": 64}
    ),
    "attention_dropout": Kernel(attention.forward, tuned(4, 1, 2, BM=128, BN=32, D=64, DROPOUT=0.1), HALF_ROWS),
    "attention_decode": Kernel(attention.paged_decode, tuned(4, 2, HEADS=16, PAGE=64, D=128)),
    "attention_dkdv_d64": Kernel(attention.backward_keys, tuned(4, 2, 2, BM=64, BN=128, D=64), {"BN": 64}),
    "attention_dkdv_d128": Kernel(attention.backward_keys, tuned(4, 1, 1, BM=32, BN=128, D=128), {"BN": 64}, "bf16"),
    "attention_dq": Kernel(attention.backward_queries, tuned(4, 1, 2, BM=128, BN=32, D=128), HALF_ROWS),
    "attention_backward": Kernel(
        attention.backward_keys,
        tuned(4, 1, 2, BM=64, BN=64, D=128, WITH_QUERIES=True),
        {"BM": 32, "D": 64},
        types={"DQ": "*fp32"},
    ),
    "matmul_128": Kernel(matmul.dense, tuned(4, 2, 2, BM=128, BN=128, BK=64), {"BK": 32}),
    "matmul_256": Kernel(matmul.dense, tuned(8, 2, 2, BM=256, BN=256, BK=64), {"BN": 128, "BK": 32}),
    "matmul_gelu": Kernel(matmul.dense, tuned(4, 2, 2, BM=256, BN=128, BK=32, GELU=True), {"num_warps": 8}, "bf16"),
    "matmul_fp32": Kernel(matmul.dense, tuned(4, 2, BM=128, BN=64, BK=16), {"BM": 64}, "fp32"),
    "matmul_int8": Kernel(
        matmul.dense, tuned(8, 2, BM=256, BN=128, BK=64, SUM=tl.int32), {"BM": 128}, "i8", {"C": "*i32"}
    ),
    "matmul_persistent": Kernel(matmul.persistent, tuned(8, 2, 2, BM=256, BN=128, BK=64), {"BM": 128}),
    "matmul_split": Kernel(matmul.split_depth, tuned(4, 2, BM=64, BN=64, BK=64), types={"C": "*fp32"}),
    "matmul_int4": Kernel(matmul.four_bit, tuned(4, 2, 2, BM=64, BN=128, BK=64), {"BN": 64}),
    "matmul_scaled": Kernel(
        matmul.block_scaled, tuned(4, 2, 2, BM=128, BN=128, BK=128), {"num_warps": 8}, "i8", {"C": "*bf16"}
    ),
    "moe": Kernel(matmul.experts, tuned(4, 2, BM=64, BN=128, BK=64), element="bf16"),
    "moe_swiglu": Kernel(matmul.experts, tuned(4, 2, 2, BM=128, BN=128, BK=32, GATED=True), {"BM": 64}),
    "moe_route": Kernel(matmul.route, tuned(4, BM=32, EXPERTS=128, TOP=4)),
    "layer_norm": Kernel(rows.layer_norm, tuned(4, N=8192)),
    "layer_norm_backward": Kernel(rows.layer_norm_backward, tuned(4, N=8192), {"num_warps": 8}),
    "rms_norm": Kernel(rows.rms_norm, tuned(8, N=16384), element="bf16"),
    "cross_entropy": Kernel(rows.cross_entropy, tuned(8, N=32768), {"num_warps": 16}),
    "running_sum": Kernel(rows.running_sum, tuned(4, N=4096), element="fp32"),
    "selective_scan": Kernel(rows.selective_scan, tuned(4, STATE=16, N=512), {"N": 256}),
    "linear_attention": Kernel(rows.linear_attention, tuned(4, 1, 2, CHUNK=64, D=128), {"num_warps": 8}),
    "add": Kernel(special.add, tuned(4, N=1024), element="fp32"),
    "inline_assembly": Kernel(special.clamp_in_assembly, tuned(4, N=4096)),
    "atomics": Kernel(special.locked_sum, tuned(4, N=2048)),
    "print_and_assert": Kernel(special.checked_gather, tuned(4, N=256, debug=True), element="fp32"),
    "call": Kernel(special.calling, tuned(4, N=1024)),
}
