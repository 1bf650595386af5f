// A divergent if/else inside a loop, built with full debug information.
kernel void branches(global const float4 *in, global float4 *out, global float4 *rest, int count) {
  int id = __builtin_amdgcn_workitem_id_x();
  float4 sum = 0;
  for (int step = 0; step < count; step++) {
    float4 left = in[id + 64 * step];
    float4 right = in[id + 64 * step + 4096];
    float4 mixed = left * right + sum;
    if (left.x < right.y) {
      rest[id].y = mixed.z;
      sum = left * mixed;
    } else {
      sum = right - mixed * rest[step + id];
    }
  }
  out[id] = sum;
}
