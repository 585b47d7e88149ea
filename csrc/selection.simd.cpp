// A plane's k-th largest value, exactly and in linear time.
//
// A sample gives two bounds that almost always enclose it. One vector pass counts the values above
// them and collects those between, and bisection finishes on these few.
#include "canvas.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

constexpr float kInfinity = __builtin_inff();

// Turns a float's bits into an integer in the same order, and back.
template <class T>
T ordered(T bits) {
  return bits ^ (bits >> 31 & INT32_MAX);
}

#if defined(__AVX2__) && !defined(__AVX512F__)
// For each set of lanes, their numbers in successive nibbles.
constexpr struct Packings {
  int32_t of[1 << kLanes] = {};
  constexpr Packings() {
    for (int set = 1; set < 1 << kLanes; ++set)
      of[set] = of[set & (set - 1)] << 4 | __builtin_ctz(set);
  }
} kPackings;
#endif

// Returns how many lanes were chosen. May write a whole vector.
int append(int32_t* to, Ints keys, unsigned chosen) {
#ifdef __AVX512F__
  store(to, _mm512_maskz_compress_epi32(chosen, __m512i(keys)));
  return __builtin_popcount(chosen);
#elif defined(__AVX2__)
  const Ints lanes = splat(kPackings.of[chosen]) >> (4 * lane_numbers());
  store(to, _mm256_permutevar8x32_epi32(__m256i(keys), __m256i(lanes)));
  return __builtin_popcount(chosen);
#else
  int count = 0;
  for (int lane = 0; lane < kLanes; ++lane) to[count] = keys[lane], count += chosen >> lane & 1;
  return count;
#endif
}

// Halves the keys' range until one value is left, so it takes 32 rounds at most. Overwrites `keys`,
// and a vector's worth past them. `keep` counts from 1.
float select(int32_t* keys, int count, int keep) {
  while (true) {
    store(keys + count, splat(keys[0]));
    Ints lows = splat(INT32_MAX), highs = splat(INT32_MIN);
    for (int i = 0; i < count; i += kLanes) {
      lows = min(lows, load<Ints>(keys + i)), highs = max(highs, load<Ints>(keys + i));
    }
    int32_t low = INT32_MAX, high = INT32_MIN;
    for (int lane = 0; lane < kLanes; ++lane)
      low = min(low, lows[lane]), high = max(high, highs[lane]);
    if (low == high) return low = ordered(low), load<float>(&low);

    const int32_t middle = (int64_t{low} + high) >> 1;
    store(keys + count, splat(low));
    Ints counts{};
    for (int i = 0; i < count; i += kLanes) counts -= load<Ints>(keys + i) > middle;
    int above = 0;
    for (int lane = 0; lane < kLanes; ++lane) above += counts[lane];

    const bool upper = keep <= above;
    const unsigned flip = upper ? 0 : (1 << kLanes) - 1;
    for (int i = 0, kept = 0; i < count; i += kLanes) {
      const Ints some = load<Ints>(keys + i);
      kept += append(keys + kept, some, lane_bits(some > middle) ^ flip);
    }
    count = upper ? above : count - above, keep -= upper ? 0 : above;
  }
}

struct Bounds {
  float low, high;
};
constexpr Bounds kEverything{-kInfinity, kInfinity};

Bounds likely_bounds(Plane plane, int height, int width, int keep) {
  constexpr int kMostSamples = 4096, kPixelsPerSample = 64, kFewestSamples = 32;
  const int samples = min(height * width / kPixelsPerSample, kMostSamples);
  if (samples < kFewestSamples) return kEverything;
  int32_t keys[2][kMostSamples + kLanes];
  uint64_t random = 0;
  for (int i = 0; i < samples; ++i) {
    random = random * 6364136223846793005u + 1442695040888963407u;
    const float* pixel = plane.at(int64_t{i} * height / samples, (random >> 32) * width >> 32);
    keys[0][i] = keys[1][i] = ordered(load<int32_t>(pixel));
  }
  const float share = float(keep) / (height * width), middle = share * samples;
  const float margin = 3 * __builtin_sqrtf(middle * (1 - share)) + 2;
  const int first = middle - margin, last = middle + margin + 1;
  return {last > samples ? -kInfinity : select(keys[0], samples, last),
          first < 1 ? kInfinity : select(keys[1], samples, first)};
}

struct Tally {
  int above = 0, between = 0;
  float least = kInfinity;
  bool finite = true;
};

Tally sift(Plane plane, Span rows, int width, Bounds bounds, int32_t* keys) {
  Tally tally;
  Floats least = splat(kInfinity);
  Ints above{}, largest_size{};
  const auto take = [&](Floats values, Ints inside) {
    const Ints over = inside & (values > bounds.high);
    above -= over;
    least = min(values, least);
    largest_size = max(largest_size, Ints(abs(values)));
    const unsigned between = lane_bits(inside & (values >= bounds.low) & ~over);
    tally.between += append(keys + tally.between, ordered(Ints(values)), between);
  };
  for (int y = rows.from; y < rows.to; ++y) {
    const float* row = plane.at(y, 0);
    int x = 0;
    for (; x + kLanes <= width; x += kLanes) take(load(row + x), splat(-1));
    const Ints inside = lanes_before(x, width);
    if (x < width) take(inside ? load(row + x) : row[0], inside);
  }
  tally.finite = !lane_bits(largest_size >= Ints(splat(kInfinity)));
  for (int lane = 0; lane < kLanes; ++lane) {
    tally.above += above[lane], tally.least = min(tally.least, least[lane]);
  }
  return tally;
}

}  // namespace

Ranking rank(Plane plane, Rect image, int keep, int threads) {
  constexpr int kMostBands = 64, kFewestPixels = 1 << 15;
  const int height = image.y.to, width = image.x.to;
  const int bands = max(min(min(threads, kMostBands), height * width / kFewestPixels), 1);
  const int rows = ceil_div(height, bands);
  const int64_t room = int64_t{rows} * width + kLanes;  // mostly never touched
  const Scratch memory(sizeof(int32_t) * room * bands);
  int32_t* keys = memory.as<int32_t>();
  for (Bounds bounds = likely_bounds(plane, height, width, keep);; bounds = kEverything) {
    Tally tallies[kMostBands], total;
    parallel_for(bands, threads, [&](int64_t band) {
      const Span span = Span{int(band) * rows, int(band + 1) * rows}.within(image.y);
      tallies[band] = sift(plane, span, width, bounds, keys + band * room);
    });
    for (int band = 0; band < bands; ++band) {
      const Tally& tally = tallies[band];
      if (!tally.finite) return {__builtin_nanf(""), 0};
      std::memmove(keys + total.between, keys + band * room, sizeof(int32_t) * tally.between);
      total.above += tally.above, total.between += tally.between;
      total.least = min(total.least, tally.least);
    }
    if (total.above < keep && keep <= total.above + total.between) {
      return {select(keys, total.between, keep - total.above), total.least};
    }
  }
}

}  // namespace fastpalm::FASTPALM_ISA
