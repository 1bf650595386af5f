// Escape times of the Mandelbrot set: a loop that lanes leave one by one, then a divergent if/else.

kernel void escape(global const float2 *points, global const float4 *palette, global float4 *colours,
                   uint limit) {
  uint index = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
  float2 point = points[index], z = 0;
  uint steps = 0;
  while (steps < limit && z.x * z.x + z.y * z.y < 4) {
    z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + point;
    steps++;
  }
  if (steps < limit)
    colours[index] = palette[steps % 64] * __builtin_amdgcn_rsqf(z.x * z.x + z.y * z.y);
  else
    colours[index].w = z.x * point.y;
}
