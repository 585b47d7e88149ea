// Unrolled walks along the lines of every bank whose directions are multiples of 15 degrees.
//
// A walk sums one direction for a small patch of pixels. The patch's taps at one step are mostly
// those of the step before, and with constant offsets the compiler keeps them in registers. A
// short line is the start of a long one, so one walk serves every kernel size.
#include "walks.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

// Patches are two pixels across the line and kPatchLength along it.
template <int kAngle>
class Patch {
 public:
  static void walk(const Block& block, List<float> weights, int direction) {
    const auto [x, out, index, indexed, rows, columns] = block;
    // Along the line first, so that the next patch finds its taps in the cache.
    const int length = (kSteep ? rows : columns) * kAlong;
    const int breadth = (kSteep ? columns : rows) * kAcross;
    for (int first = 0; first < breadth; first += 2 * kAcross) {
      for (int at = first; at < first + length; at += kPatchLength * kAlong) {
        const float *centre = opaque(x + at), *weight = opaque(weights.items);
        Floats sums[kPixels];
        FASTPALM_UNROLL
        for (int i = 0; i < kPixels; ++i) sums[i] = *weight * load(centre + place(i));
        add_steps(sums, centre, {weight, weights.size});
        choose(sums, opaque(centre), direction, opaque(out + at), opaque(index + at), indexed);
      }
    }
  }

 private:
  static constexpr bool kSteep = walk_offset(kAngle, kLongestWalk).dx < kLongestWalk;
  static constexpr int kAlong = kSteep ? kWalkPitch : kLanes;
  static constexpr int kAcross = kSteep ? kLanes : kWalkPitch;
  static constexpr int kPixels = 2 * kPatchLength;

  static constexpr int place(int pixel) {
    return pixel / kPatchLength * kAcross + pixel % kPatchLength * kAlong;
  }

  template <int kStep = 1>
  [[gnu::always_inline]] static void add_steps(Floats (&sums)[kPixels], const float* centre,
                                               List<float> weights) {
    constexpr Offset kTap = walk_offset(kAngle, kStep);
    constexpr int kOffset = kTap.dy * kWalkPitch + kTap.dx * kLanes;
    const Floats weight = splat(weights[kStep]);
    FASTPALM_UNROLL
    for (int i = 0; i < kPixels; ++i) {
      const float* pixel = centre + place(i);
      sums[i] = fma(weight, load(pixel + kOffset) + load(pixel - kOffset), sums[i]);
    }
    if constexpr (kStep < kLongestWalk) {
      if (__builtin_expect(kStep + 1 < weights.size, 1))
        add_steps<kStep + 1>(sums, centre, weights);
    }
  }

  [[gnu::always_inline]] static void choose(const Floats (&sums)[kPixels], const float* centre,
                                            int direction, float* out, float* index, bool indexed) {
    const auto each = [&](const auto& update) __attribute__((always_inline)) {
      FASTPALM_UNROLL
      for (int i = 0; i < kPixels; ++i) update(sums[i], place(i));
    };
    if (kAngle == 0) {
      each([=](Floats sum, int at) { store(out + at, sum - nan_if_infinite(load(centre + at))); });
      if (indexed) each([=](Floats, int at) { store(index + at, Floats{}); });
    } else if (indexed) {
      const Floats number = splat(float(direction));
      each([=](Floats sum, int at) { keep_larger(sum, number, out + at, index + at); });
    } else {
      each([=](Floats sum, int at) { store(out + at, max(sum, load(out + at))); });
    }
  }
};

template <int... kAngle>
void walk_each(const Block& block, List<float> weights, int directions,
               std::integer_sequence<int, kAngle...>) {
  static constexpr decltype(&Patch<0>::walk) kWalks[] = {Patch<kAngle>::walk...};
  const int turn = kWalkAngles / directions;
  for (int k = 0; k < directions; ++k) kWalks[k * turn](block, weights, k);
}

}  // namespace

void walk(const Block& block, List<float> weights, int directions) {
  walk_each(block, weights, directions, std::make_integer_sequence<int, kWalkAngles>{});
}

}  // namespace fastpalm::FASTPALM_ISA
