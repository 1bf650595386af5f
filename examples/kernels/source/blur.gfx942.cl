// A 5 x 5 blur of an RGBA image, written the plain way: fetch the window, then weigh it.
// In that order the whole window is live at once, which costs waves.

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void blur(global const float4 *restrict in, global float4 *restrict out,
                 constant float *restrict weights, uint width) {
  uint pixel = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();

  float4 window[25];
#pragma unroll
  for (uint tap = 0; tap < 25; tap++)
    window[tap] = (in + tap / 5 * width + pixel)[tap % 5];

  float4 sum = 0;
#pragma unroll
  for (uint tap = 0; tap < 25; tap++)
    sum += weights[tap] * window[tap];
  out[pixel] = sum;
}
