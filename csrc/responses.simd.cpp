// The line filters' responses.
//
// Loads bound these loops, and one that straddles two cache lines costs double. So where it pays,
// a tile is transposed until each lane holds a strip of its own: a step sideways is then a
// whole vector, and every load is aligned. Walks, which share their loads, need that layout.
// A pixel's sum is the same to the bit every way.
#include "canvas.h"
#include "transposed.h"
#include "walks.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

constexpr int kSums = kRegisters / 2;  // vectors summed at once
constexpr int kRows = 4;               // that take a direction in turn, while its taps are cached
constexpr int kLongestRun = kRegisters / 8;

// A run of pairs that lie a vector apart. One word, since every scalar load delays the vectors'.
struct Step {
  int32_t offset;
  uint16_t run, save;
};

// `add_pair` for kRun pairs that lie a vector apart, and so share all but a few loads.
template <int kRun, int kCount>
[[gnu::always_inline]] inline void add_run(Floats (&sums)[kCount], const float* centre,
                                           int64_t offset, const float* weights) {
  const float *right = opaque(centre + offset), *left = opaque(centre - offset);
  Floats ahead[kCount + kRun - 1], behind[kCount + kRun - 1];
  FASTPALM_UNROLL
  for (int last = 0; last < kCount + kRun - 1; ++last) {
    ahead[last] = in_register(load(right + last * kLanes));
    behind[last] = in_register(load(left + (last + 1 - kRun) * kLanes));
    FASTPALM_UNROLL
    for (int t = 0; t < kRun; ++t) {
      const int i = last + 1 - kRun;
      if (i >= 0) sums[i] = fma(splat(weights[t]), ahead[i + t] + behind[last - t], sums[i]);
    }
  }
}

// Rows of vectors: those of a plane, or of strips side by side.
struct Rows {
  float* first;
  int64_t step;
  float* operator[](int row) const { return first + row * step; }
};

template <int kRun = 1, int kCount>
[[gnu::always_inline]] inline void add_step(Floats (&sums)[kCount], const float* centre, Step step,
                                            const float* weights) {
  if constexpr (kRun < kLongestRun) {
    if (step.run > kRun) return add_step<kRun + 1>(sums, centre, step, weights);
  }
  kRun == 1 ? add_pair(sums, centre, step.offset, *weights)
            : add_run<kRun>(sums, centre, step.offset, weights);
}

// Any bank, for taps that lie `down` floats apart each dilation, and `right` each pixel.
class Responder {
 public:
  Responder(const Bank& bank, float sign, Choice choice, int64_t down, int right)
      : bank_(bank),
        choice_(choice),
        weights_(sizeof(float) * bank.weights.size),
        steps_(sizeof(Step) * (bank.pairs.size + 1)),
        slots_(sizeof(Floats) * bank.slots * kRows * kSums) {
    for (int t = 0; t < bank.weights.size; ++t) weights_.as<float>()[t] = sign * bank.weights[t];
    Step* next = steps_.as<Step>();
    const Pair* pair = bank.pairs.begin();
    for (const Branch& branch : bank.branches) {
      for (int t = branch.depth + 1; t < bank.weights.size; ++t, ++pair) {
        const int32_t offset = pair->dy / bank.dilation * down + pair->dx * right;
        const bool open = t > branch.depth + 1 && next[-1].run < kLongestRun && !next[-1].save;
        if (!open || offset != next[-1].offset + next[-1].run * kLanes) *next++ = {offset, 0, 0};
        next[-1].run += 1, next[-1].save = pair->save;
      }
    }
    *next = {};
  }

  List<float> signed_weights() const { return {weights_.as<float>(), bank_.weights.size}; }

  // Takes kCount vectors of each of at most kRows rows.
  template <int kCount>
  [[gnu::noinline]] void run(Rows x, int rows, Rows out, Rows index) const {
    const float *weights = weights_.as<float>(), *weights_end = weights + bank_.weights.size;
    const auto slot = [slots = slots_.as<Floats>()](int number, int row) {
      return opaque(slots + (number * kRows + row) * kCount);
    };
    for (int row = 0; row < rows; ++row) {
      Floats* root = slot(0, row);
      FASTPALM_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const Floats centre = load(x[row] + i * kLanes);
        root[i] = fma(splat(weights[0]), centre, -nan_if_infinite(centre));
      }
    }
    const Step* next = steps_.as<Step>();
    for (int direction = 0; direction < bank_.directions; ++direction) {
      const Branch branch = bank_.branches[direction];
      const Step* first = next;
      for (int row = 0; row < rows; ++row) {
        Floats sums[kCount];
        const Floats* resumed = slot(branch.slot, row);
        FASTPALM_UNROLL
        for (int i = 0; i < kCount; ++i) sums[i] = resumed[i];
        const float* centre = opaque(x[row]);
        uint64_t word = load<uint64_t>(next = first);
        for (const float* weight = weights + branch.depth + 1; weight != weights_end;) {
          const Step step = load<Step>(&word);
          word = opaque(load<uint64_t>(++next));  // a turn ahead, or the loads would wait for it
          add_step(sums, centre, step, weight);
          weight += step.run;
          if (!step.save) continue;
          Floats* saved = slot(step.save, row);
          FASTPALM_UNROLL
          for (int i = 0; i < kCount; ++i) saved[i] = sums[i];
        }
        choose(sums, direction, opaque(out[row]), opaque(index[row]));
      }
    }
  }

 private:
  template <int kCount>
  [[gnu::always_inline]] void choose(const Floats (&sums)[kCount], int direction, float* out,
                                     float* index) const {
    const Floats number = splat(float(direction));
    const auto each = [&](const auto& update) __attribute__((always_inline)) {
      FASTPALM_UNROLL
      for (int i = 0; i < kCount; ++i) update(sums[i], out + i * kLanes, index + i * kLanes);
    };
    if (direction == 0) {
      each([](Floats sum, float* out, float*) { store(out, sum); });
      if (choice_ != Choice::largest_and_index) return;
      each([](Floats, float*, float* index) { store(index, Floats{}); });
    } else if (choice_ == Choice::largest) {
      each([](Floats sum, float* out, float*) { store(out, max(sum, load(out))); });
    } else if (choice_ == Choice::largest_and_index) {
      each(
          [number](Floats sum, float* out, float* index) { keep_larger(sum, number, out, index); });
    } else {
      each([number](Floats sum, float* out, float* index) {
        store(out, load(index) == number ? sum : load(out));
      });
    }
  }

  const Bank& bank_;
  Choice choice_;
  Scratch weights_, steps_, slots_;
};

void respond_in_place(const Canvas& x, const Bank& bank, float sign, Rect rect, Choice choice,
                      const Canvas& out, const Canvas& index) {
  const Responder responder(bank, sign, choice, x[0].pitch * bank.dilation, 1);
  for (int c = 0; c < x.planes; ++c) {
    for (int y = rect.y.from; y < rect.y.to; y += kRows) {
      in_runs<kSums>(rect.x.from, rect.x.to, [&](auto count, int left) {
        const auto rows = [&](Plane plane) { return Rows{plane.at(y, left), plane.pitch}; };
        responder.run<count>(rows(x[c]), min(kRows, rect.y.to - y), rows(out[c]), rows(index[c]));
      });
    }
  }
}

struct StripPlan {
  int height, width;
  bool walking;
  bool whole;  // planes, which are padded only once they are transposed
};

// Pixels a dilation apart share their taps, so rows go phase by phase. For walks, columns do too.
void respond_in_strips(const Canvas& x, const Bank& bank, float sign, Rect rect, Choice choice,
                       const Canvas& out, const Canvas& index, StripPlan plan) {
  const int height = plan.height, width = plan.width;
  const int dilation = bank.dilation, halo = bank.reach / dilation;
  const int across = ceil_div(rect.x.size(), width);
  const int each = across * ceil_div(rect.y.size(), height), count = each * x.planes;
  const int phases = plan.walking ? dilation : 1, band = plan.walking ? kBlockRows : kRows;
  const int pitch = plan.walking ? kWalkPitch : ((width + 2 * bank.reach) | 1) * kLanes;
  const bool indexed = choice == Choice::largest_and_index;

  // Each phase of columns holds its padded rows, then a band of results and one of directions.
  const int padded_rows = round_up(ceil_div(height, dilation), band) + 2 * halo;
  const int phase_size = (padded_rows + 2 * band) * pitch;
  const Scratch memory(sizeof(float) * phase_size * phases);
  const Rows padded{memory.as<float>() + halo * pitch, pitch};
  const Rows best{padded[padded_rows - halo], pitch}, chosen{best[band], pitch};
  const Transposer transposer(width, bank.reach, phases, phase_size);

  const Responder responder(bank, sign, choice, pitch, kLanes);
  const auto respond_to_band = [&](int top, int rows) {
    const int run = plan.walking ? kBlockColumns : kSums;
    for (int phase = 0; phase < phases; ++phase) {
      const int columns = ceil_div(min(width, rect.x.size()) - phase, phases);
      for (int left = 0; left < columns; left += run) {
        const int at = transposer.place(phase) + left * kLanes;
        float* centre = padded[top] + transposer.place(bank.reach) + at;
        if (plan.walking) {
          walk({centre, best[0] + at, chosen[0] + at, indexed, rows, min(run, columns - left)},
               responder.signed_weights(), bank.directions);
        } else {
          responder.run<kSums>({centre, pitch}, rows, {best[0] + at, pitch},
                               {chosen[0] + at, pitch});
        }
      }
    }
  };

  for (int first = 0; first < count; first += kLanes) {
    const auto strips_of = [&](const Canvas& canvas) {
      Strips strips{{}, canvas[0].pitch};
      for (int lane = 0; lane < kLanes; ++lane) {
        const int strip = min(first + lane, count - 1);
        const int top = rect.y.from + strip % each / across * height;
        const int left = rect.x.from + strip % across * width;
        strips.corners[lane] = canvas[strip / each].at(min(top, rect.y.to - height),
                                                       min(left, ceil_to_line(rect.x.to) - width));
      }
      return strips;
    };
    const Strips xs = strips_of(x), outs = strips_of(out), indices = strips_of(index);
    for (int phase = 0; phase < min(dilation, height); ++phase) {
      const auto y = [=](int row) { return phase + row * dilation; };
      for (int top = 0, ready = -halo; y(top) < height; top += band) {
        const int rows = min(band, ceil_div(height - y(top), dilation));
        for (; ready < top + rows + halo; ++ready) {
          plan.whole ? transposer.gather_and_pad(xs, y(ready), padded[ready], rect, bank.padding)
                     : transposer.gather_padded(xs, y(ready), padded[ready]);
        }
        for (int row = 0; choice == Choice::at_index && row < rows; ++row) {
          transposer.gather(indices, y(top + row), chosen[row]);
        }
        respond_to_band(top, rows);
        for (int row = 0; row < rows; ++row) {
          transposer.scatter(best[row], outs, y(top + row));
          if (indexed) transposer.scatter(chosen[row], indices, y(top + row));
        }
      }
    }
  }
}

bool can_walk(const Bank& bank, Choice choice) {
  return bank.walkable && choice != Choice::at_index;
}

// The strips that take the fewest cycles, or empty ones where none beat the plane as it is.
StripPlan best_strips(const Bank& bank, Choice choice, Rect rect, int planes) {
  constexpr float kWalkedPair = 0.7f, kAlignedPair = 1.3f, kLonePair = 5, kTransposedVector = 3;
  constexpr float kUnalignedPair = kAlignedPair + (kLanes - 1.f) / kLine;
  const int rows = rect.y.size(), columns = ceil_to_line(rect.x.size());
  const int pairs = bank.pairs.size + bank.directions;  // to choose costs about as much as one
  const int vectors = ceil_div(rect.x.size(), kLanes);
  float least = max(kUnalignedPair * vectors, kLonePair) * pairs * rows * planes;
  StripPlan best{};
  const auto consider = [&](int width, bool walking) {
    const int across = planes * ceil_div(rect.x.size(), width);
    const int fewest_turns = ceil_div(across * ceil_div(rows, kTallestStrip), kLanes);
    const int grain = walking ? kPatchLength * bank.dilation : 1;
    const float pixel =
        walking ? kWalkedPair * bank.directions * bank.weights.size : kAlignedPair * pairs;
    for (int turns = fewest_turns; turns < fewest_turns + 3; ++turns) {
      const int height = ceil_div(rows, turns * kLanes / across);
      const int moved = (height + 2 * bank.reach) * round_up(width + 2 * bank.reach, kLanes) +
                        height * round_up(width, kLanes);
      const float cycles = turns * (pixel * round_up(height, grain) * round_up(width, grain) +
                                    kTransposedVector * moved);
      if (cycles < least) least = cycles, best = {height, width, walking, false};
    }
  };
  if (bank.reach > kTallestStrip) return best;
  consider(kLine, false);
  if (!can_walk(bank, choice)) return best;
  for (int width = kLine; width <= min(columns, kWidestWalk); width += kLine / 2) {
    consider(width, true);
  }
  return best;
}

}  // namespace

bool planes_as_lanes(const Bank& bank, Rect rect, Rect image, int planes) {
  return max(image.y.to, bank.reach) <= kTallestStrip && image.x.to <= kWidestWalk &&
         rect.y.size() == image.y.to && rect.x.size() == image.x.to &&
         8 * planes >= 7 * round_up(planes, kLanes);
}

void respond(const Canvas& x, const Bank& bank, float sign, Rect rect, Rect image, Choice choice,
             const Canvas& out, const Canvas& index) {
  if (planes_as_lanes(bank, rect, image, x.planes)) {
    const bool walking = can_walk(bank, choice) && 2 * bank.dilation <= min(image.y.to, image.x.to);
    return respond_in_strips(x, bank, sign, rect, choice, out, index,
                             {image.y.to, ceil_to_line(image.x.to), walking, true});
  }
  for (int c = 0; c < x.planes; ++c) pad(x[c], rect.grown(bank.reach), image, bank.padding);
  const StripPlan plan = best_strips(bank, choice, rect, x.planes);
  plan.height ? respond_in_strips(x, bank, sign, rect, choice, out, index, plan)
              : respond_in_place(x, bank, sign, rect, choice, out, index);
}

}  // namespace fastpalm::FASTPALM_ISA
