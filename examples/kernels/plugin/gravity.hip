// The pull of all bodies on each, with tiles of bodies shared through LDS.
// It declares what it would take from ROCm's headers, so it builds with -nogpuinc -nogpulib.

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))

constexpr unsigned Tile = 256;

struct alignas(16) Body {
  float x, y, z, mass;
};

static __device__ void synchronise() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// `count` is a multiple of the tile.
extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(Tile, Tile))) void
gravity(const Body *__restrict__ bodies, Body *__restrict__ pulls, unsigned count) {
  __shared__ Body tile[Tile];
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  unsigned index = __builtin_amdgcn_workgroup_id_x() * Tile + lane;
  Body self = bodies[index], pull = {};

  for (unsigned first = 0; first < count; first += Tile) {
    tile[lane] = bodies[first + lane];
    synchronise();
#pragma unroll 16
    for (unsigned other = 0; other < Tile; other++) {
      float dx = tile[other].x - self.x, dy = tile[other].y - self.y, dz = tile[other].z - self.z;
      float inverse = __builtin_amdgcn_rsqf(dx * dx + dy * dy + dz * dz + 1e-9f);
      float strength = tile[other].mass * inverse * inverse * inverse;
      pull.x += dx * strength;
      pull.y += dy * strength;
      pull.z += dz * strength;
    }
    synchronise();
  }
  pulls[index] = pull;
}
