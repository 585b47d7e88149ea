// Pixel types, strided images and warp sums. NVRTC compiles this with no headers.

using i64 = long long;
using u8 = unsigned char;
using f32 = float;
struct f16 {
  unsigned short bits;
};
struct bf16 {
  unsigned short bits;
};

#ifdef __CUDACC__
extern __shared__ __align__(16) float shared_memory[];

__device__ inline float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline float not_a_number() { return __uint_as_float(0x7fc00000u); }

__device__ inline float widen(f32 value) { return value; }
__device__ inline float widen(f16 value) { return half_to_float(value.bits); }
__device__ inline float widen(bf16 value) { return __uint_as_float(unsigned(value.bits) << 16); }
__device__ inline float widen(u8 value) { return value * (1.0f / 255); }

__device__ inline void put(f32* target, float value) { *target = value; }
__device__ inline void put(f16* target, float value) { target->bits = float_to_half(value); }
__device__ inline void put(bf16* target, float value) {
  const unsigned bits = __float_as_uint(value);
  target->bits = value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// |value| as bits, which order as the values do and put NaN above infinity.
__device__ inline unsigned magnitude(float value) { return __float_as_uint(value) & 0x7fffffffu; }

// A kernel's parameters for one (N, C, H, W) tensor: its address and strides.
#define IMAGE(Type, name) \
  Type *__restrict__ name, i64 name##_n, i64 name##_c, i64 name##_y, i64 name##_x
#define PLANE(name, plane)                                  \
  (name + unsigned(plane) / unsigned(channels) * name##_n + \
   unsigned(plane) % unsigned(channels) * name##_c)

// So many rows on. In bytes and 32 bits, which the launcher checks, this is one instruction.
template <class T>
__device__ inline T* rows_on(T* pixel, int rows, i64 stride) {
  return (T*)((char*)pixel + i64(rows) * int(stride * sizeof(T)));
}

enum Padding { replicate, zeros, reflect, symmetric };

// The pixel that a position along an axis shows. For zeros, any that is safe to read.
template <Padding padding>
__device__ inline int source(int position, int size) {
  if (padding == replicate || padding == zeros) return min(max(position, 0), size - 1);
  if (unsigned(position) < unsigned(size)) return position;
  const int repeats = padding == symmetric;
  const int period = max(2 * (size - 1 + repeats), 1);
  const int phase = (position < 0 ? -position - repeats : position) % period;
  return phase < size ? phase : period - repeats - phase;
}

// A sum and a largest magnitude. The sum is a double, so that its order, which follows the
// layout and the launch shape, does not show in float32.
struct alignas(16) Totals {
  double sum;
  unsigned peak;

  __device__ void add(Totals other) {
    sum += other.sum;
    peak = max(peak, other.peak);
  }

  // Combines the lanes of a warp that are a multiple of `apart` from each other.
  __device__ Totals across_lanes(int apart = 1) const {
    Totals all = *this;
    for (int step = 16; step >= apart; step /= 2)
      all.add(
          {__shfl_xor_sync(ALL_LANES, all.sum, step), __shfl_xor_sync(ALL_LANES, all.peak, step)});
    return all;
  }
};

// A whole warp calls this.
__device__ inline Totals gather(const Totals* parts, int count) {
  Totals mine = {};
#pragma unroll 1
  for (int part = threadIdx.x % 32; part < count; part += 32) mine.add(parts[part]);
  return mine.across_lanes();
}

// The block's totals, for each class of threadIdx.x % classes, in its first `classes` threads.
template <int classes>
__device__ inline Totals across_block(Totals mine) {
  __shared__ Totals by_warp[THREADS / 32][classes];
  mine = mine.across_lanes(classes);
  if (threadIdx.x % 32 < classes) by_warp[threadIdx.x / 32][threadIdx.x % 32] = mine;
  __syncthreads();
  if (threadIdx.x < classes)
    for (int warp = 1; warp < THREADS / 32; ++warp) mine.add(by_warp[warp][threadIdx.x]);
  return mine;
}
