// The vector loop of adjoint.simd.cpp, unrolled for the banks that models train with.
//
// With constant offsets, the compiler loads a masked copy once for all the columns that a flat line
// crosses in one row, and once for all the rows that a steep line crosses in one column.
#include "canvas.h"
#include "shuffles.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

constexpr int kRows = 4;          // summed at once
constexpr int kBand = 8 * kRows;  // whose masked copies fit the first-level cache
constexpr int kUpright = kWalkAngles / 2;

// A tap of a line that leans right, and the tap of its mirror image in the same column.
struct Term {
  int angle, dy, dx, t;
  bool fresh;  // whether it shares no loads with its line's term before
  constexpr bool matches(Term other) const { return dx == other.dx && t == other.t; }
};

// Rightmost first, then heaviest, between two terms that match none.
template <int kSteps>
struct Terms {
  Term list[(kWalkAngles + 1) * kSteps + 2] = {};
  int count = 0;

  constexpr Terms() {
    Term before[kUpright + 1] = {};
    for (int dx = kSteps; dx >= -kSteps; --dx) {
      for (int t = 1; t <= kSteps; ++t) {
        for (int angle = 0; angle <= kUpright; ++angle) {
          const Offset tap = walk_offset(angle, t);
          for (int sign = 1; sign >= (angle == kUpright ? 1 : -1); sign -= 2) {
            if (sign * tap.dx != dx) continue;
            const bool fresh = before[angle].dy != sign * tap.dy && before[angle].dx != dx;
            list[++count] = before[angle] = {angle, sign * tap.dy, dx, t, fresh};
          }
        }
      }
    }
  }
};

// Rows go phase by phase, so those of the masked copies lie a dilation apart in the image.
template <int kSteps, int kDilation>
class Spreader {
 public:
  static bool suits(const Bank& bank) {
    return bank.walkable && bank.directions == kWalkAngles && bank.weights.size == kSteps + 1 &&
           bank.dilation == kDilation;
  }

  static void spread(Plane grad, Plane index, const Bank& bank, Rect sources, Span rows,
                     Plane out) {
    const Scratch memory(sizeof(float) * kPitch * (kBand + 2 * kSteps));
    float* masked = memory.as<float>();
    const auto spread_band = [&](int top, int count) {
      const int first = top - kSteps * kDilation, padded = count + 2 * kSteps;
      const auto row_at = [=](int y) {
        return min(ceil_div(max(y - first, 0), kDilation), padded);
      };
      const Span filled{row_at(sources.y.from), row_at(sources.y.to)};
      std::memset(masked, 0, sizeof(float) * kPitch * filled.from);
      std::memset(masked + filled.to * kPitch, 0, sizeof(float) * kPitch * (padded - filled.to));
      for (int x = sources.x.from; x < sources.x.to; x += kLanes) {
        const Ints inside = lanes_before(x, sources.x.to);
        for (int row = filled.from; row < filled.to; ++row) {
          const Floats pixels = inside ? load(grad.at(first + row * kDilation, x)) : 0;
          const Floats chosen = load(index.at(first + row * kDilation, x));
          FASTPALM_UNROLL
          for (int k = 0; k < kWalkAngles; ++k) {
            store(masked + row * kPitch + k * kLanes, chosen == float(k) ? pixels : 0);
          }
        }
        for (int row = 0; row < count; row += kRows) {
          spread_rows(masked + (row + kSteps) * kPitch, bank.weights.items,
                      out.at(top + row * kDilation, x), out.pitch * kDilation,
                      std::make_integer_sequence<int, kTerms.count>{});
        }
      }
    };
    for (int phase = 0; phase < min(kDilation, rows.size()); ++phase) {
      const int count = round_up(ceil_div(rows.size() - phase, kDilation), kRows);
      const int band = round_up(ceil_div(count, ceil_div(count, kBand)), kRows);
      for (int done = 0; done < count; done += band) {
        spread_band(rows.from + phase + done * kDilation, min(band, count - done));
      }
    }
  }

 private:
  static constexpr int kPitch = kWalkAngles * kLanes;  // a row holds each direction's copy
  static constexpr Terms<kSteps> kTerms{};

  struct Sums {
    const float* masked[kUpright + 1];  // for each angle, hidden anew to end the sharing of loads
    Floats alike[kRows];                // the taps of one column and weight
    Floats low[kRows], high[kRows];
  };

  template <int... kTerm>
  [[gnu::noinline]] static void spread_rows(const float* masked, const float* weights, float* out,
                                            int64_t pitch, std::integer_sequence<int, kTerm...>) {
    Sums sums{{masked, masked, masked, masked, masked, masked, masked}, {}, {}, {}};
    (add<kTerm + 1>(sums, weights, out, pitch), ...);
  }

  template <int kNumber>
  [[gnu::always_inline]] static void add(Sums& sums, const float* weights, float* out,
                                         int64_t pitch) {
    constexpr Term kBefore = kTerms.list[kNumber - 1], kTerm = kTerms.list[kNumber],
                   kNext = kTerms.list[kNumber + 1];
    constexpr int kOwn = kTerm.angle * kLanes - kTerm.dy * kPitch;
    const float*& masked = sums.masked[kTerm.angle];
    if (kTerm.fresh) masked = opaque(masked);
    FASTPALM_UNROLL
    for (int i = 0; i < kRows; ++i) {
      Floats taps = load(masked + i * kPitch + kOwn);
      if (kTerm.angle) taps += load(masked + (i + 1) * kPitch - kOwn);  // the mirror image
      sums.alike[i] = in_register(kTerm.matches(kBefore) ? sums.alike[i] + taps : taps);
      if (kTerm.matches(kNext)) continue;
      sums.low[i] = in_register(fma(splat(weights[kTerm.t]), sums.alike[i], sums.low[i]));
    }
    if constexpr (kNext.dx != kTerm.dx) {
      constexpr int kColumn = kTerm.dx * kDilation, kLeft = kColumn & -kLanes;
      constexpr bool kLast = !kNext.t || kNext.dx * kDilation < kLeft;
      constexpr int kShift = kColumn - (kLast ? kLeft : kNext.dx * kDilation);
      FASTPALM_UNROLL
      for (int i = 0; i < kRows; ++i) {
        sums.high[i] = in_register(shift_in<kShift>(sums.low[i], sums.high[i], LaneSequence{}));
        sums.low[i] = shift_in<kShift>(Floats{}, sums.low[i], LaneSequence{});
        if (!kLast) continue;
        float* row = out + i * pitch + kLeft;
        store(row, load(row) + sums.low[i]);
        store(row + kLanes, load(row + kLanes) + sums.high[i]);
        sums.low[i] = sums.high[i] = Floats{};
      }
    }
  }
};

}  // namespace

Spread* unrolled_spread(const Bank& bank) {
  using Lfeb = Spreader<6, 2>;
  using Pcem = Spreader<15, 1>;
  return Lfeb::suits(bank) ? Lfeb::spread : Pcem::suits(bank) ? Pcem::spread : nullptr;
}

}  // namespace fastpalm::FASTPALM_ISA
