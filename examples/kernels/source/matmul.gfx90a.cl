// C = A * B for square matrices, in tiles through LDS. Each work-item keeps 4 x 4 sums across the loop.

__attribute__((reqd_work_group_size(16, 16, 1)))
kernel void matmul(global const float4 *restrict a_transposed, global const float4 *restrict b,
                   global float4 *restrict c, uint size) {
  local float4 a_tile[16][16], b_tile[16][16];
  uint x = __builtin_amdgcn_workitem_id_x(), y = __builtin_amdgcn_workitem_id_y();
  uint left = __builtin_amdgcn_workgroup_id_x() * 16, top = __builtin_amdgcn_workgroup_id_y() * 16;
  uint stride = size / 4;

  float4 sums[4] = {0, 0, 0, 0};
  for (uint start = 0; start < size; start += 16) {
    a_tile[y][x] = a_transposed[(start + y) * stride + top + x];
    b_tile[y][x] = b[(start + y) * stride + left + x];
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
#pragma unroll 4
    for (uint step = 0; step < 16; step++) {
      float4 column = a_tile[step][y], row = b_tile[step][x];
      sums[0] += column.x * row;
      sums[1] += column.y * row;
      sums[2] += column.z * row;
      sums[3] += column.w * row;
    }
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  }
#pragma unroll
  for (uint row = 0; row < 4; row++)
    c[((top + y) * 4 + row) * stride + left + x] = sums[row];
}
