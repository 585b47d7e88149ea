// The exact top-k mask of each plane, by a radix select of 11, 11 and 10 bits.
//
// A block that has a plane to itself does all four passes, and keeps the first HELD values in
// shared memory meanwhile. Blocks that share a plane hold none, meet in `histograms`, and do one
// `stage` a launch. A plane is one strided row here, and `out` may be `x`.

constexpr int BINS = 2048, EVERY_STAGE = -1, AT_ONCE = 16;

// Bits that order as the values do. Adding 0 turns -0 into 0.
__device__ inline unsigned key_of(float value) {
  const unsigned bits = __float_as_uint(value + 0.0f);
  return bits ^ (unsigned(int(bits) >> 31) | 0x80000000u);
}

__device__ inline float value_of(unsigned key) {
  return __uint_as_float(key >> 31 ? key ^ 0x80000000u : ~key);
}

// Calls visit(i, read(i)) for a block's pixels, with several reads in flight.
template <class Read, class Visit>
__device__ inline void each_value(int first, int end, Read read, Visit visit) {
#pragma unroll 1
  for (first += threadIdx.x; first + (AT_ONCE - 1) * THREADS < end; first += AT_ONCE * THREADS) {
    float values[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) values[i] = read(i64(first) + i * THREADS);
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) visit(i64(first) + i * THREADS, values[i]);
  }
#pragma unroll 4
  for (; first < end; first += THREADS) visit(first, read(first));
}

struct Found {
  int bin, above, within;
};

// The bin of the `rank`-th largest value.
__device__ inline Found find(const int* counts, int rank) {
  constexpr int SHARE = BINS / THREADS;
  __shared__ int by_warp[THREADS / 32];
  __shared__ Found found;
  const int highest = BINS - 1 - threadIdx.x * SHARE;
  int mine = 0;
  for (int i = 0; i < SHARE; ++i) mine += counts[highest - i];
  int above = 0, total = mine;
  for (int step = 1; step < 32; step *= 2) {
    const int other = __shfl_xor_sync(ALL_LANES, total, step);
    above += threadIdx.x & step ? other : 0;
    total += other;
  }
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = total;
  __syncthreads();
#pragma unroll
  for (int warp = 0; warp < THREADS / 32; ++warp)
    above += warp < threadIdx.x / 32 ? by_warp[warp] : 0;
  for (int bin = highest; bin > highest - SHARE; above += counts[bin--])
    if (above < rank && rank <= above + counts[bin]) found = {bin, above, counts[bin]};
  __syncthreads();
  return found;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    kernel(const In* x, i64 x_n, i64 x_c, i64 x_x, Out* out, i64 out_n, i64 out_c, i64 out_x,
           float* threshold, const Totals* peaks, i64 tiles, int* histograms, i64 stage, i64 parts,
           i64 keep, i64 channels, i64 pixels) {
  __shared__ int counts[BINS];
  // Last plane first: what the kernel before wrote last is still in the L2 cache.
  const i64 plane = (gridDim.x - 1 - blockIdx.x) / unsigned(parts);
  const int share = unsigned(pixels + parts - 1) / unsigned(parts);
  const int first = blockIdx.x % unsigned(parts) * share, end = min(first + share, int(pixels));
  const In* row = PLANE(x, plane);
  const auto scan = [&](bool first_time, auto visit) {
    const auto from_memory = [&](i64 i) { return widen(row[UNIT_STRIDE ? i : i * x_x]); };
    const int held = min(HELD, end);
    if (first_time)
      each_value(0, held, from_memory,
                 [&](i64 i, float value) { visit(i, shared_memory[i] = value); });
    else
      each_value(0, held, [](i64 i) { return shared_memory[i]; }, visit);
    each_value(max(first, held), end, from_memory, visit);
  };

  unsigned prefix = 0;
  int rank = keep, tied = 0;
  bool finite = true;
#pragma unroll
  for (int pass = 0; pass < 3; ++pass) {
    const int bits = pass < 2 ? 11 : 10, shift = pass < 2 ? 21 - 11 * pass : 0;
    const bool counting = stage == EVERY_STAGE || stage == pass;
    int* const histogram = histograms + (plane * 3 + pass) * BINS;
    for (int bin = threadIdx.x; bin < BINS; bin += THREADS)
      counts[bin] = counting ? 0 : histogram[bin];
    __syncthreads();
    if (counting) {
      scan(pass == 0, [&](i64, float value) {
        const unsigned bin = (key_of(value) >> shift) - (prefix << bits);
        if (bin < 1u << bits) atomicAdd(counts + bin, 1);
      });
      __syncthreads();
    }
    if (stage == pass) {
      for (int bin = threadIdx.x; bin < BINS; bin += THREADS)
        if (counts[bin]) atomicAdd(histogram + bin, counts[bin]);
      return;
    }
    if (pass == 0)  // the four bins at either end are those of infinities and NaNs
      for (int i = 0; i < 4; ++i) finite &= counts[i] + counts[BINS - 1 - i] == 0;
    const Found found = find(counts, rank);
    prefix = prefix << bits | found.bin;
    rank -= found.above;
    tied = found.within;
  }

  const float level = finite ? value_of(prefix) : not_a_number();
  const bool is_minimum = keep - rank + tied == pixels;
  const float noise =
      tiles ? ROUND_OFF * __uint_as_float(gather(peaks + plane * tiles, tiles).peak) : -1;
  const float dropped = finite ? 0 : level;
  if (first == 0 && threadIdx.x == 0) threshold[plane] = level;
  Out* const mask = PLANE(out, plane);
  scan(false, [&](i64 i, float value) {
    const bool kept = (is_minimum ? value > level : value >= level) && fabsf(value) > noise;
    put(mask + (UNIT_STRIDE ? i : i * out_x), kept ? 1 : dropped);
  });
}
