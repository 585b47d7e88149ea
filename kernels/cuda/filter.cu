// Blur, line filter and maximum in one pass over memory.
//
// An SM loads 32 floats a cycle but multiplies 128, so a load per tap is four times too slow. Each
// thread therefore owns a PATCH_H x PATCH_W patch, DILATION apart, whose pixels share taps in
// registers. WALK_ONCE and WALK_TWICE are that straight-line code, written by schedule.py.

enum Job { strongest, chosen, enhanced };

constexpr int ROWS = TILE_H + 2 * REACH, COLUMNS = TILE_W + 2 * REACH;
constexpr int PIXELS = PATCH_H * PATCH_W, BAND = PATCH_H * DILATION;
constexpr int DOWN_PITCH = (COLUMNS + 2 * BLUR_REACH) | 1;

// SKEW moves each band of patches onto other banks.
__device__ constexpr int cell(unsigned row, int column) {
  return row * PITCH + row / BAND * SKEW + column;
}

// Halved symmetrically, so that neighbouring windows have halves in common, which are added once.
template <int length>
__device__ inline float box_sum(const float* values) {
  if constexpr (length == 1) {
    return values[0];
  } else {
    const float sides =
        box_sum<length / 2>(values) + box_sum<length / 2>(values + (length + 1) / 2);
    return length % 2 ? sides + values[length / 2] : sides;
  }
}

__device__ inline float blurred(const float* window, int first) {
  // Rounded alone: fused with what follows, it would depend on how the compiler unrolled a run.
  if (BOX_BLUR) return __fmul_rn(BLUR[0], box_sum<2 * BLUR_REACH + 1>(window + first));
  const int centre = first + BLUR_REACH;
  float sum = BLUR[0] * window[centre];
#pragma unroll
  for (int t = 1; t <= BLUR_REACH; ++t)
    sum = fmaf(BLUR[t], window[centre - t] + window[centre + t], sum);
  return sum;
}

// A patch's best responses so far, and their directions, four to a register. Given one each,
// the compiler puts off every choice of direction to the end, and spills.
struct Winners {
  float best[PIXELS];
  unsigned packed[(PIXELS + 3) / 4];

  __device__ unsigned direction(int pixel) const {
    return packed[pixel / 4] >> pixel % 4 * 8 & 255;
  }

  __device__ void point(int pixel, unsigned k) {
    const int byte = pixel % 4;
    packed[pixel / 4] = __byte_perm(packed[pixel / 4], k, 0x3210 + ((4 - byte) << 4 * byte));
  }

  __device__ void turn_over() {
#pragma unroll
    for (int pixel = 0; pixel < PATCH_H / 2 * PATCH_W; ++pixel) {
      float& other = best[(PATCH_H - 1 - pixel / PATCH_W) * PATCH_W + pixel % PATCH_W];
      const float held = other;
      other = best[pixel], best[pixel] = held;
    }
  }

  __device__ void offer(int pixel, unsigned k, float response) {
    if (k == 0) {
      best[pixel] = response;
    } else if (JOB == chosen) {
      if (direction(pixel) == k) best[pixel] = response;
    } else {
      if (INDEXED && response > best[pixel]) point(pixel, k);
      best[pixel] = fmaxf(best[pixel], response);
    }
  }
};

// `totals` holds x's sums for `enhanced`; with FINDS_PEAK it receives each tile's largest |x|.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_AN_SM)
    kernel(IMAGE(const In, x), IMAGE(Out, out), IMAGE(u8, index), const float* scale,
           Totals* totals, i64 parts, i64 dark, i64 planes, i64 channels, i64 height64,
           i64 width64) {
  const int height = height64, width = width64;
  const Tile tile(planes, height, width);
  float* const cells = shared_memory;
  float* const down = cells + PLANES * PLANE_CELLS;
  u8* const directions = reinterpret_cast<u8*>(down);  // the blur is over by then
  const float sign = JOB == enhanced && dark ? -1 : 1;

  __shared__ float means[PLANES];
  if (JOB == enhanced)
    for (int plane = threadIdx.x / 32; plane < tile.planes; plane += THREADS / 32) {
      const Totals all = gather(totals + (tile.first_plane + plane) * parts, parts);
      if (threadIdx.x % 32 == 0) means[plane] = all.sum / double(height * width);
    }

  // 1. Threads walk down columns: they copy the tile and its halo, and blur it vertically.
  using Down = Runs<COLUMNS + 2 * BLUR_REACH, ROWS, BAND>;
  float peak = 0;
  Down::each(tile, [&](int plane, int line, int start) {
    const int column = line - BLUR_REACH, at_x = tile.left - REACH + column;
    const In* from = PLANE(x, tile.first_plane + plane) + source<PADDING>(at_x, width) * x_x;
    float window[Down::size + 2 * BLUR_REACH];
#pragma unroll
    for (int i = 0; i < Down::size + 2 * BLUR_REACH; ++i) {
      const int at_y = tile.top - REACH - BLUR_REACH + start + i;
      window[i] = sign * widen(*rows_on(from, source<PADDING>(at_y, height), x_y));
      if (PADDING == zeros && (unsigned(at_y) >= height || unsigned(at_x) >= width)) window[i] = 0;
    }
    float* const to = cells + plane * PLANE_CELLS + cell(start, column);
    float* const blur_to = down + (plane * ROWS + start) * DOWN_PITCH + line;
#pragma unroll
    for (int i = 0; i < Down::size; ++i) {
      if (!Down::has(start, i)) continue;
      if (FINDS_PEAK) peak = fmaxf(peak, fabsf(window[i + BLUR_REACH]));
      if (!BLUR_REACH || unsigned(column) < COLUMNS) to[cell(i, 0)] = window[i + BLUR_REACH];
      if (BLUR_REACH) blur_to[i * DOWN_PITCH] = blurred(window, i);
    }
  });
  if (FINDS_PEAK) {
    const Totals all = across_block<1>({0, magnitude(peak)});
    if (threadIdx.x == 0) totals[i64(tile.first_plane) * tile.per_plane + tile.number] = all;
  } else {
    __syncthreads();
  }

  if (BLUR_REACH) {
    // 2. Threads walk along rows, and leave blur(x) - x.
    using Along = Runs<ROWS, COLUMNS>;
    Along::each(tile, [&](int plane, int row, int start) {
      const float* from = down + (plane * ROWS + row) * DOWN_PITCH + start;
      float* to = cells + plane * PLANE_CELLS + cell(row, start);
      float window[Along::size + 2 * BLUR_REACH];
#pragma unroll
      for (int i = 0; i < Along::size + 2 * BLUR_REACH; ++i)
        window[i] = Along::has(start, i - 2 * BLUR_REACH) ? from[i] : 0;
#pragma unroll
      for (int i = 0; i < Along::size; ++i)
        if (Along::has(start, i)) to[i] = blurred(window, i) - to[i];
    });
    __syncthreads();

    // 3. That is padded afresh. A mirror commutes with the blur, so only replication needs this.
    const int first_row = max(REACH - tile.top, 0), first_column = max(REACH - tile.left, 0);
    const int last_row = min(height + REACH - tile.top, ROWS) - 1;
    const int last_column = min(width + REACH - tile.left, COLUMNS) - 1;
    if (PADDING == replicate && (first_column > 0 || last_column < COLUMNS - 1)) {
      for (int line = threadIdx.x; line < PLANES * ROWS; line += THREADS) {
        float* row = cells + line / ROWS * PLANE_CELLS + cell(line % ROWS, 0);
        const float first = row[first_column], last = row[last_column];
#pragma unroll 2
        for (int i = 0; i < first_column; ++i) row[i] = first;
#pragma unroll 2
        for (int i = last_column + 1; i < min(last_column + 1 + REACH, COLUMNS); ++i) row[i] = last;
      }
      __syncthreads();
    }
    if (PADDING == replicate && (first_row > 0 || last_row < ROWS - 1)) {
      for (int line = threadIdx.x; line < PLANES * COLUMNS; line += THREADS) {
        float* column = cells + line / COLUMNS * PLANE_CELLS + line % COLUMNS;
        const float first = column[cell(first_row, 0)], last = column[cell(last_row, 0)];
#pragma unroll 2
        for (int i = 0; i < first_row; ++i) column[cell(i, 0)] = first;
#pragma unroll 2
        for (int i = last_row + 1; i < min(last_row + 1 + REACH, ROWS); ++i)
          column[cell(i, 0)] = last;
      }
      __syncthreads();
    }
  }

  // 4. The lines. Patches lie in strips STRIP wide, so that a warp's loads meet in no bank.
  constexpr int PATCHES_DOWN = TILE_H / PATCH_H, PATCHES = PATCHES_DOWN * (TILE_W / PATCH_W);
  const unsigned plane = threadIdx.x / PATCHES, patch = threadIdx.x % PATCHES;
  const unsigned patch_y = patch / STRIP % PATCHES_DOWN;
  const unsigned patch_x = patch / (STRIP * PATCHES_DOWN) * STRIP + patch % STRIP;
  const int top = patch_y / DILATION * BAND + patch_y % DILATION;
  const int left = patch_x / DILATION * (PATCH_W * DILATION) + patch_x % DILATION;
  const bool active = plane < tile.planes && tile.top + top < height && tile.left + left < width;
  // Volatile, or the compiler would merge loads across directions and run out of registers.
  volatile float* const corner = cells + plane * PLANE_CELLS + cell(top, left);
  constexpr int LAST_ROW = 2 * REACH + BAND - DILATION;
  constexpr int upside_down = 0;
#define TAP(row, column) \
  (corner + upside_down * (cell(LAST_ROW - (row), 0) - cell(row, 0)))[cell(row, column)]
#define ROW_OF(pixel) (pixel / PATCH_W * DILATION)
#define COLUMN_OF(pixel) (pixel % PATCH_W * DILATION)

  Winners winners = {};
  if (active) {
    if (JOB == chosen) {
#pragma unroll
      for (int pixel = 0; pixel < PIXELS; ++pixel) {
        const int at_y = min(tile.top + top + ROW_OF(pixel), height - 1);
        const int at_x = min(tile.left + left + COLUMN_OF(pixel), width - 1);
        winners.point(pixel,
                      PLANE(index, tile.first_plane + plane)[at_y * index_y + at_x * index_x]);
      }
    }
    WALK_ONCE
#pragma unroll 1
    for (int upside_down = 0; upside_down < 2 * MIRRORED; ++upside_down) {
      WALK_TWICE
      winners.turn_over();
    }
    const float gain = JOB == enhanced ? scale[(tile.first_plane + plane) % unsigned(channels)] : 0;
#pragma unroll
    for (int pixel = 0; pixel < PIXELS; ++pixel) {
      const float centre = TAP(REACH + ROW_OF(pixel), REACH + COLUMN_OF(pixel));
      float& result = winners.best[pixel];
      result = fmaf(centre, 0, result);  // NaN where the pixel is not finite
      if (JOB == enhanced) result = fmaf(gain, sign * result - means[plane], sign * centre);
    }
  }
  __syncthreads();

  // 5. Results pass through shared memory, to be written in the order of the output's layout.
  if (active) {
#pragma unroll
    for (int pixel = 0; pixel < PIXELS; ++pixel) {
      TAP(ROW_OF(pixel), COLUMN_OF(pixel)) = winners.best[pixel];
      if (INDEXED)
        directions[plane * PLANE_CELLS + cell(top, left) + cell(ROW_OF(pixel), COLUMN_OF(pixel))] =
            winners.direction(pixel);
    }
  }
  __syncthreads();
  using Write = Runs<TILE_W, TILE_H, BAND>;
  Write::each(tile, [&](int plane, int column, int start) {
    const int at_y = tile.top + start, at_x = tile.left + column;
    const int rows = at_x < width ? min(height - at_y, TILE_H - start) : 0;
    Out* to = PLANE(out, tile.first_plane + plane) + at_y * out_y + at_x * out_x;
    u8* index_to = PLANE(index, tile.first_plane + plane) + at_y * index_y + at_x * index_x;
    const int first = plane * PLANE_CELLS + cell(start, column);
#pragma unroll
    for (int i = 0; i < Write::size; ++i) {
      if (i >= rows) break;
      put(rows_on(to, i, out_y), cells[first + cell(i, 0)]);
      if (INDEXED) *rows_on(index_to, i, index_y) = directions[first + cell(i, 0)];
    }
  });
}
