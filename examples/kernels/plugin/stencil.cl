// One step of heat flow along a rod, with a stencil of 17 points, four cells to a work-item.
// It is self-contained: it needs neither ROCm's headers nor its libraries.

#define POINTS 17

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void stencil(global const float4 *restrict heat, global float4 *restrict next,
                    constant float *restrict weights, uint stride, uint cells) {
  uint cell = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
  if (cell >= cells)
    return;

  float4 near[POINTS];
#pragma unroll
  for (uint point = 0; point < POINTS; point++)
    near[point] = heat[cell + point * stride];

  float4 sum = 0;
#pragma unroll
  for (uint point = 0; point < POINTS; point++)
    sum += weights[point] * near[point];
  next[cell] = sum;
}
