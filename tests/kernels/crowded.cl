// Kernels that make an allocator spill, keep values across a call, and place accumulators.

#define LANE __builtin_amdgcn_workitem_id_x()
#define EACH(count) _Pragma("unroll") for (int i = 0; i < count; i++)
#define KERNEL kernel __attribute__((amdgpu_flat_work_group_size(64, 64)))

// The limit is at most 64 registers, and 96 stay live through a divergent loop.
KERNEL __attribute__((amdgpu_num_vgpr(32))) void spills(volatile global uint4 *data, global uint *steps) {
    uint4 held[24];
    EACH(24) held[i] = data[64 * i + LANE];
    uint sum = 0;
    for (uint step = steps[LANE]; step != 0; step = steps[step])
        sum += step * held[3].y;
    EACH(24) data[64 * i + LANE] = held[23 - i] + sum;
}

static __attribute__((noinline)) uint square(uint value) { return value * value + 3; }

KERNEL void calls(volatile global uint4 *data) {
    uint4 held[4];
    EACH(4) held[i] = data[64 * i + LANE];
    uint sum = square(held[0].x) + square(held[1].y);
    EACH(4) data[64 * i + LANE] = held[3 - i] + sum;
}

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__)
KERNEL void accumulates(global float16 *sums, global float *factors, int count) {
    float16 first = sums[LANE], second = sums[64 + LANE];
    for (int step = 0; step < count; step++) {
        float factor = factors[64 * step + LANE];
        first = __builtin_amdgcn_mfma_f32_32x32x2f32(factor, factor, first, 0, 0, 0);
        second = __builtin_amdgcn_mfma_f32_32x32x2f32(factor, 2.0f, second, 0, 0, 0);
    }
    sums[LANE] = first + second;
}
#endif
