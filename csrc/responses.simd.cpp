// The blur, and the line filters' responses.
//
// Loads bound these loops, and one that straddles two cache lines costs double. So where it pays,
// a tile is transposed until each lane holds a narrow strip of its own: a step sideways is then a
// whole vector, and every load is aligned. A pixel's sum is the same to the bit either way.
#include "canvas.h"
#include "shuffles.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

constexpr int kSums = kRegisters / 2;  // vectors summed at once
constexpr int kRows = 4;               // that take a direction in turn, while its taps are cached
constexpr int kStrip = kLine;          // a strip's width
constexpr int kTallestStrip = 64;

struct Pair {
  int32_t offset;
  float weight;
};

// Rows of vectors: those of a plane, or of strips side by side.
struct Rows {
  float* first;
  int64_t step;
  float* operator[](int row) const { return first + row * step; }
};

class Responder {
 public:
  Responder(const Bank& bank, float sign, Choice choice, int64_t down, int right)
      : bank_(bank),
        centre_weight_(sign * bank.weights[0]),
        choice_(choice),
        pairs_(sizeof(Pair) * bank.pairs.size),
        slots_(sizeof(Floats) * bank.slots * kRows * kSums) {
    Pair* pair = pairs_.as<Pair>();
    for (const Tap& tap : bank.pairs) {
      *pair++ = {int32_t(tap.dy * down + tap.dx * right), sign * tap.weight};
    }
  }

  // Takes kCount vectors of each of at most kRows rows.
  template <int kCount>
  [[gnu::noinline]] void run(Rows x, int rows, Rows out, Rows index) const {
    const auto slot = [slots = slots_.as<Floats>(), rows](int number, int row) {
      return opaque(slots + (number * rows + row) * kCount);
    };
    for (int row = 0; row < rows; ++row) {
      FASTPALM_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const Floats centre = load(x[row] + i * kLanes);
        slot(0, row)[i] = fma(splat(centre_weight_), centre, centre - centre);  // NaN if infinite
      }
    }
    const Pair* pairs = pairs_.as<Pair>();
    const Pair* first_pair = pairs;
    for (const Branch *first = bank_.branches.begin(), *branch; first != bank_.branches.end();
         first_pair = pairs + branch->pairs_end, first = branch + 1) {
      int row = 0;
      do {
        Floats sums[kCount];
        const Floats* resumed = slot(first->resume, row);
        FASTPALM_UNROLL
        for (int i = 0; i < kCount; ++i) sums[i] = resumed[i];
        const Pair* pair = first_pair;
        for (branch = first;; ++branch) {
          for (const Pair* end = pairs + branch->pairs_end; pair != end; ++pair) {
            add_pair(sums, x[row], pair->offset, pair->weight);
          }
          if (branch->save >= 0) {
            Floats* saved = slot(branch->save, row);
            FASTPALM_UNROLL
            for (int i = 0; i < kCount; ++i) saved[i] = sums[i];
          }
          if (branch->direction >= 0) break;
        }
        choose(sums, branch->direction, opaque(out[row]), opaque(index[row]));
      } while (++row < rows);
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
      each([number](Floats sum, float* out, float* index) {
        const Floats best = load(out);
        store(index, max(sum > best ? number : 0, load(index)));
        store(out, max(sum, best));
      });
    } else {
      each([number](Floats sum, float* out, float* index) {
        store(out, load(index) == number ? sum : load(out));
      });
    }
  }

  const Bank& bank_;
  float centre_weight_;
  Choice choice_;
  Scratch pairs_, slots_;
};

void respond_in_place(Plane x, const Bank& bank, float sign, Rect rect, Choice choice, Plane out,
                      Plane index) {
  const Responder responder(bank, sign, choice, x.pitch, 1);
  for (int y = rect.y.from; y < rect.y.to; y += kRows) {
    in_runs<kSums>(rect.x.from, rect.x.to, [&](auto count, int left) {
      const auto rows = [&](Plane plane) { return Rows{plane.at(y, left), plane.pitch}; };
      responder.run<count>(rows(x), min(kRows, rect.y.to - y), rows(out), rows(index));
    });
  }
}

// Where each lane's strip starts in one plane.
struct Strips {
  float* corners[kLanes];
  int64_t pitch;

  void gather(int y, int x, int columns, float* to) const {
    for (int done = 0; done < columns; done += kLanes) {
      Floats block[kLanes];
      FASTPALM_UNROLL
      for (int i = 0; i < kLanes; ++i) block[i] = load(corners[i] + (y * pitch + x + done));
      transpose(block);
      FASTPALM_UNROLL
      for (int i = 0; i < kLanes; ++i) store(to + (done + i) * kLanes, block[i]);
    }
  }

  void scatter(const float* from, int y) const {
    for (int done = 0; done < kStrip; done += kLanes) {
      Floats block[kLanes];
      FASTPALM_UNROLL
      for (int i = 0; i < kLanes; ++i) block[i] = load(from + (done + i) * kLanes);
      transpose(block);
      FASTPALM_UNROLL
      for (int i = 0; i < kLanes; ++i) store(corners[i] + (y * pitch + done), block[i]);
    }
  }
};

int padded_strip(const Bank& bank) { return ceil_div(kStrip + 2 * bank.reach, kLanes) * kLanes; }

void respond_in_strips(Plane x, const Bank& bank, float sign, Rect rect, Choice choice, Plane out,
                       Plane index, int height) {
  const int reach = bank.reach, across = ceil_div(rect.x.size(), kStrip);
  const int count = across * ceil_div(rect.y.size(), height);
  const int64_t pitch = (padded_strip(bank) + 1) * kLanes;
  const Scratch memory(sizeof(float) * pitch * (height + 2 * reach));
  const Rows padded{memory.as<float>() + reach * pitch, pitch};
  const Responder responder(bank, sign, choice, pitch, kLanes);
  // Rows a dilation apart share their taps.
  const int apart = max(reach / max(bank.weights.size - 1, 1), 1);
  for (int first = 0; first < count; first += kLanes) {
    const auto strips_of = [&](Plane plane) {
      Strips strips{{}, plane.pitch};
      for (int lane = 0; lane < kLanes; ++lane) {
        const int strip = min(first + lane, count - 1);
        const int top = min(rect.y.from + strip / across * height, rect.y.to - height);
        strips.corners[lane] = plane.at(top, rect.x.from + strip % across * kStrip);
      }
      return strips;
    };
    const Strips xs = strips_of(x), outs = strips_of(out), indices = strips_of(index);
    for (int phase = 0; phase < min(apart, height); ++phase) {
      for (int y = phase, ready = phase - reach; y < height; y += kRows * apart) {
        const int rows = min(kRows, ceil_div(height - y, apart));
        for (; ready <= y + (rows - 1) * apart + reach; ready += apart) {
          xs.gather(ready, -reach, kStrip + 2 * reach, padded[ready]);
        }
        alignas(64) float best[kRows][kStrip * kLanes], chosen[kRows][kStrip * kLanes];
        for (int row = 0; choice == Choice::at_index && row < rows; ++row) {
          indices.gather(y + row * apart, 0, kStrip, chosen[row]);
        }
        for (int at = 0; at < kStrip * kLanes; at += kSums * kLanes) {
          responder.run<kSums>({padded[y] + reach * kLanes + at, apart * pitch}, rows,
                               {best[0] + at, kStrip * kLanes}, {chosen[0] + at, kStrip * kLanes});
        }
        for (int row = 0; row < rows; ++row) {
          outs.scatter(best[row], y + row * apart);
          if (choice == Choice::largest_and_index) indices.scatter(chosen[row], y + row * apart);
        }
      }
    }
  }
}

// The height of the strips that take the fewest cycles, or 0 where none beat the plane as it is.
int best_strip_height(const Bank& bank, Rect rect) {
  constexpr float kAlignedPair = 1.3f, kTransposedVector = 3;
  constexpr float kUnalignedPair = kAlignedPair + (kLanes - 1.f) / kLine;
  const int rows = rect.y.size(), across = ceil_div(rect.x.size(), kStrip);
  float least = kUnalignedPair * bank.pairs.size * rows * ceil_div(rect.x.size(), kLanes);
  int best = 0;
  if (bank.reach > kTallestStrip) return best;  // the strips' padding would outgrow the cache
  for (int height = 1; height <= min(rows, kTallestStrip); ++height) {
    const int moved = (height + 2 * bank.reach) * padded_strip(bank) + height * kStrip;
    const float cycles =
        ceil_div(across * ceil_div(rows, height), kLanes) *
        (kAlignedPair * bank.pairs.size * height * kStrip + kTransposedVector * moved);
    if (cycles < least) least = cycles, best = height;
  }
  return best;
}

template <int kCount>
[[gnu::always_inline]] inline void blur_along(Floats (&sums)[kCount], const float* centre,
                                              int64_t step, List<float> weights) {
  FASTPALM_UNROLL
  for (int i = 0; i < kCount; ++i) sums[i] = weights[0] * load(centre + i * kLanes);
  for (int t = 1; t < weights.size; ++t) add_pair(sums, centre, t * step, weights[t]);
}

}  // namespace

void respond(Plane x, const Bank& bank, float sign, Rect rect, Choice choice, Plane out,
             Plane index) {
  const int height = best_strip_height(bank, rect);
  height ? respond_in_strips(x, bank, sign, rect, choice, out, index, height)
         : respond_in_place(x, bank, sign, rect, choice, out, index);
}

// No running sums: their round-off would carry from busy areas into flat ones.
void blur(Plane from, const Bank& bank, Rect rect, bool less_itself, Plane to) {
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
