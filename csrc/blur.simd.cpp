// The separable blur in front of the lines.
//
// No running sums: their round-off would carry from busy areas into flat ones.
#include "canvas.h"
#include "shuffles.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

constexpr int kSums = kRegisters / 2;  // vectors summed at once
constexpr int kRows = kRegisters / 8;
constexpr int kShortReach = 5;  // of the mean

template <int kCount>
[[gnu::always_inline]] inline void blur_along(Floats (&sums)[kCount], const float* centre,
                                              int64_t step, List<float> weights) {
  FASTPALM_UNROLL
  for (int i = 0; i < kCount; ++i) sums[i] = weights[0] * load(centre + i * kLanes);
  for (int t = 1; t < weights.size; ++t) add_pair(sums, centre, t * step, weights[t]);
}

// The same sums to the bit, in one pass: rows share their loads, and sideways taps are shuffles.
template <int... kTap>
void blur_in_registers(Plane from, const float* weights, Rect rect, bool less_itself, Plane to,
                       std::integer_sequence<int, kTap...>) {
  constexpr int kReach = sizeof...(kTap);
  const Floats centre = splat(weights[0]), sides[] = {splat(weights[kTap + 1])...};
  const int first = floor_to_line(rect.x.from);
  for (int top = rect.y.from; top < rect.y.to; top += kRows) {
    const int y = min(top, rect.y.to - kRows);
    Floats left[kRows] = {}, middle[kRows] = {}, right[kRows] = {};
    for (int x = (rect.x.from - kReach) & -kLanes; x < rect.x.to + kLanes; x += kLanes) {
      Floats column[kRows + 2 * kReach];
      const float* row = from.at(y - kReach, x);
      FASTPALM_UNROLL
      for (Floats& pixels : column) pixels = in_register(load(row)), row = opaque(row + from.pitch);
      FASTPALM_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Floats* own = column + kReach + i;
        Floats sum = centre * *own;
        ((sum = fma(sides[kTap], own[kTap + 1] + own[-kTap - 1], sum)), ...);
        left[i] = middle[i], middle[i] = right[i], right[i] = sum;
      }
      if (x <= first) continue;
      FASTPALM_UNROLL
      for (int i = 0; i < kRows; ++i) {
        Floats sum = centre * middle[i];
        ((sum = fma(sides[kTap],
                    shift_in<kLanes - kTap - 1>(middle[i], right[i], LaneSequence{}) +
                        shift_in<kTap + 1>(left[i], middle[i], LaneSequence{}),
                    sum)),
         ...);
        store(to.at(y + i, x - kLanes), less_itself ? sum - load(from.at(y + i, x - kLanes)) : sum);
      }
    }
  }
}

}  // namespace

void blur(Plane from, const Bank& bank, Rect rect, bool less_itself, Plane to) {
  if constexpr (kShortReach <= kLanes) {
    if (bank.blur_reach == kShortReach && rect.y.size() >= kRows) {
      return blur_in_registers(from, bank.blur.items, rect, less_itself, to,
                               std::make_integer_sequence<int, kShortReach>{});
    }
  }
  const Rect wide = Rect{{0, kRows}, rect.x.grown(bank.blur_reach)}.from_line();
  const Canvas rows(wide.grown(kLine));
  for (int top = rect.y.from; top < rect.y.to; top += kRows) {
    const int bottom = min(top + kRows, rect.y.to);
    for (int y = top; y < bottom; ++y) {
      in_runs<kSums>(wide.x.from, wide.x.to, [&](auto count, int x) {
        Floats sums[count];
        blur_along(sums, from.at(y, x), from.pitch, bank.blur);
        float* down = rows[0].at(y - top, x);
        FASTPALM_UNROLL
        for (int i = 0; i < count.value; ++i) store(down + i * kLanes, sums[i]);
      });
    }
    for (int y = top; y < bottom; ++y) {
      in_runs<kSums>(floor_to_line(rect.x.from), rect.x.to, [&](auto count, int x) {
        Floats sums[count];
        blur_along(sums, rows[0].at(y - top, x), 1, bank.blur);
        const float* itself = from.at(y, x);
        float* result = to.at(y, x);
        FASTPALM_UNROLL
        for (int i = 0; i < count.value; ++i) {
          store(result + i * kLanes, less_itself ? sums[i] - load(itself + i * kLanes) : sums[i]);
        }
      });
    }
  }
}

}  // namespace fastpalm::FASTPALM_ISA
