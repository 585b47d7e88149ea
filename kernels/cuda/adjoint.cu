// The transpose of the line filter, its padding and its blur, in one pass over memory.
//
// A pixel sends its gradient along one line, where gathering would try every direction. The sums
// are integers, scaled by the plane's largest gradient, so their order cannot matter.

// Wanted: the tile and the blur's halo. Senders lie REACH beyond, and reach as far again.
constexpr int SENDERS = BLUR_REACH + REACH, MARGIN = SENDERS + REACH;
constexpr int ROWS = TILE_H + 2 * MARGIN, COLUMNS = TILE_W + 2 * MARGIN;
constexpr int DOWN_PITCH = TILE_W + 2 * BLUR_REACH;

struct alignas(16) Line {
  short steps[HALF / 8 * 8 + 8];  // in cells, outward from the centre
};

// Adds one line's padding onto the pixels that it shows. at(position) is that position's cell.
template <class At>
__device__ inline void fold(At at, int start, int length, int size) {
  for (int i = 0; i < 2 * REACH; ++i) {
    const int position = i < REACH ? i - REACH : size + i - REACH;
    const int pixel = source<PADDING>(position, size);
    if (pixel >= start - BLUR_REACH && pixel < start + length + BLUR_REACH)
      at(pixel) += at(position);
  }
}

// The blur's transpose along one axis. A mirror's is the blur itself; a replicated edge also
// collects the weight of all the taps that fell beyond it.
template <class At>
__device__ inline float unblurred(At at, int position, int size) {
  float sum = 0;
  if (position >= BLUR_REACH && position < size - BLUR_REACH) {
#pragma unroll
    for (int t = -BLUR_REACH; t <= BLUR_REACH; ++t) sum = fmaf(BLUR[abs(t)], at(position + t), sum);
    return sum;
  }
  float before = 0;
#pragma unroll
  for (int t = -BLUR_REACH; t <= BLUR_REACH; ++t) {
    float weight = BLUR[abs(t)];
    if (PADDING == replicate) {
      if (position == 0) weight = 1 - before;
      if (position == size - 1) weight += before;
      if (unsigned(position + t) >= size) weight = 0;
      before += BLUR[abs(t)];
    }
    sum = fmaf(weight, at(source<PADDING>(position + t, size)), sum);
  }
  return sum;
}

// With ENHANCED this is LFEB's backward, and `scale_parts` receives each tile's sum for its scale.
extern "C" __global__ void __launch_bounds__(THREADS)
    kernel(IMAGE(const In, grad), IMAGE(const u8, index), IMAGE(Out, out), IMAGE(const Out, x),
           const float* scale, Totals* scale_parts, const Totals* totals, i64 parts, i64 planes,
           i64 channels, i64 height64, i64 width64) {
  static_assert(PLANES == 1 || CHANNELS_LAST, "a thread keeps to one plane");
  const int height = height64, width = width64;
  const Tile tile(planes, height, width);
  const int plane = threadIdx.x % PLANES, lane = threadIdx.x / PLANES;
  constexpr int LANES = THREADS / PLANES;
  const bool active = plane < tile.planes;
  const int my_plane = tile.first_plane + (active ? plane : 0);
  // Indexed by image row and column.
  const int origin = plane * PLANE_CELLS + (MARGIN - tile.top) * PITCH + MARGIN - tile.left;
  int* const counts = reinterpret_cast<int*>(shared_memory);
  const auto sum_at = [&](int at_y, int at_x) -> float& {
    return shared_memory[origin + at_y * PITCH + at_x];
  };

  __shared__ Line lines[DIRECTIONS];
  __shared__ Totals plane_totals[PLANES];
  for (int i = threadIdx.x; i < DIRECTIONS * HALF; i += THREADS)
    lines[i / max(HALF, 1)].steps[i % max(HALF, 1)] = STEPS[i];
  for (int p = threadIdx.x / 32; p < tile.planes; p += THREADS / 32) {
    const Totals all = gather(totals + (tile.first_plane + p) * parts, parts);
    if (threadIdx.x % 32 == 0) plane_totals[p] = all;
  }
  for (int i = threadIdx.x; i < PLANES * PLANE_CELLS; i += THREADS) counts[i] = 0;
  __syncthreads();

  // 1. Send. The unit is a power of two, as small as leaves HEADROOM bits for the sums.
  const Totals all = plane_totals[active ? plane : 0];
  const int exponent = max(int(all.peak >> 23) + HEADROOM - 30, 1);
  const bool finite = all.peak < 0x7f800000u;
  const float unit = finite ? __uint_as_float(exponent << 23) : not_a_number();
  const float per_unit = __uint_as_float((254 - exponent) << 23);
  const In* grads = PLANE(grad, my_plane);
  const u8* directions = PLANE(index, my_plane);
  {
    const int top = max(tile.top - SENDERS, 0), left = max(tile.left - SENDERS, 0);
    const int bottom = active && finite ? min(tile.top + TILE_H + SENDERS, height) : 0;
    const int across = min(tile.left + TILE_W + SENDERS, width) - left;
    const int rows_on = LANES / across, columns_on = LANES % across;
    int at_y = top + lane / across, column = lane % across, direction = 0;
    float value = 0;
    const auto fetch = [&] {
      if (at_y >= bottom) return;
      value = widen(grads[at_y * grad_y + (left + column) * grad_x]);
      direction = directions[at_y * index_y + (left + column) * index_x];
    };
    for (fetch(); at_y < bottom;) {
      int* const centre = counts + (origin + at_y * PITCH + left + column);
      const float units = value * per_unit;
      const Line line = lines[min(direction, DIRECTIONS - 1)];
      at_y += rows_on, column += columns_on;
      if (column >= across) ++at_y, column -= across;
      fetch();  // the next pixel arrives while this one is sent
      atomicAdd(centre, __float2int_rn(units * WEIGHTS[0]));
#pragma unroll
      for (int t = 1; t <= HALF; ++t) {
        const int share = __float2int_rn(units * WEIGHTS[t]);
        atomicAdd(centre + line.steps[t - 1], share);
        atomicAdd(centre - line.steps[t - 1], share);
      }
    }
  }
  __syncthreads();
  for (int i = plane * PLANE_CELLS + lane; i < (plane + 1) * PLANE_CELLS; i += LANES)
    shared_memory[i] = __float_as_int(shared_memory[i]) * unit;
  __syncthreads();

  // 2. Fold the padding, one axis after the other.
  if (PADDING != zeros && (tile.top <= SENDERS || tile.top + TILE_H + SENDERS >= height)) {
    for (int i = lane; i < COLUMNS; i += LANES)
      fold([&](int at_y) -> float& { return sum_at(at_y, tile.left - MARGIN + i); }, tile.top,
           TILE_H, height);
    __syncthreads();
  }
  if (PADDING != zeros && (tile.left <= SENDERS || tile.left + TILE_W + SENDERS >= width)) {
    for (int i = lane; i < TILE_H + 2 * BLUR_REACH; i += LANES)
      fold([&](int at_x) -> float& { return sum_at(tile.top - BLUR_REACH + i, at_x); }, tile.left,
           TILE_W, width);
    __syncthreads();
  }

  // 3. Undo the blur, and write.
  float* const down = shared_memory + PLANES * PLANE_CELLS + plane * TILE_H * DOWN_PITCH;
  if (BLUR_REACH) {
    for (unsigned i = lane; i < TILE_H * DOWN_PITCH; i += LANES) {
      const int at_y = tile.top + i / DOWN_PITCH, at_x = tile.left - BLUR_REACH + i % DOWN_PITCH;
      if (at_y < height) down[i] = unblurred([&](int y) { return sum_at(y, at_x); }, at_y, height);
    }
    __syncthreads();
  }
  const float mean = all.sum / double(height * width);
  const float gain = ENHANCED ? scale[my_plane % unsigned(channels)] : 0;
  const Out* inputs = PLANE(x, my_plane);
  Out* results = PLANE(out, my_plane);
  Totals by_scale = {};
#pragma unroll 4
  for (unsigned i = lane; i < TILE_H * TILE_W; i += LANES) {
    const int row = i / TILE_W, at_y = tile.top + row, at_x = tile.left + i % TILE_W;
    if (!active || at_y >= height || at_x >= width) continue;
    float result = sum_at(at_y, at_x);
    if (BLUR_REACH) {
      const int first = row * DOWN_PITCH + BLUR_REACH - tile.left;
      result = unblurred([&](int column) { return down[first + column]; }, at_x, width) - result;
    }
    if (ENHANCED) {
      result -= mean;
      by_scale.sum += result * widen(inputs[at_y * x_y + at_x * x_x]);
      result = fmaf(gain, result, widen(grads[at_y * grad_y + at_x * grad_x]));
    }
    put(results + at_y * out_y + at_x * out_x, result);
  }
  if (ENHANCED) {
    by_scale = across_block<PLANES>(by_scale);
    if (threadIdx.x < tile.planes)
      scale_parts[i64(my_plane) * tile.per_plane + tile.number] = by_scale;
  }
}
