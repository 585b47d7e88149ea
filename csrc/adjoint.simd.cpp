// The transpose of the line filters: each pixel's gradient spreads along its own line.
//
// The vector loop takes one vector's width of pixels at a time, and splits it into a masked copy
// for each direction. Taps in the same column of the kernel are then aligned loads, and by Horner's
// rule the sums move sideways in registers from one such column to the next.
//
// Each loop adds to a pixel in an order that the image's coordinates alone decide.
#include "canvas.h"
#include "shuffles.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

constexpr int kRows = kRegisters * 3 / 8;  // each takes two registers
constexpr int kRowsPastEnd = 12;           // that either vector loop may write

// Two taps of the same column and weight, or the same one twice to count once.
struct Offsets {
  int32_t first, second;  // in floats
};

struct Term {
  Offsets offsets;
  float weight;
};

// A column of the kernel. Its sums move `shift` lanes on; the last within a vector's width then
// adds them to the output, `left` pixels aside.
struct Column {
  int terms_end, shift, left;
  bool last;
};

// Moves a pair of vectors, `high` above `low`, up by fewer than kLanes lanes.
template <int kBit = kLanes / 2>
[[gnu::always_inline]] inline void shift(Floats (&low)[kRows], Floats (&high)[kRows], int lanes) {
  if (lanes & kBit) {
    FASTPALM_UNROLL
    for (int i = 0; i < kRows; ++i) {
      high[i] = shift_in<kBit>(low[i], high[i], LaneSequence{});
      low[i] = shift_in<kBit>(Floats{}, low[i], LaneSequence{});
    }
  }
  if constexpr (kBit > 1) shift<kBit / 2>(low, high, lanes);
}

[[gnu::noinline]] void spread_rows(const float* masked, const Term* terms, List<Column> columns,
                                   float* out, int64_t pitch) {
  const Term* term = terms;
  uint64_t word = load<uint64_t>(&term->offsets);
  for (const Column* column = columns.begin(); column != columns.end();) {
    Floats low[kRows], high[kRows];
    FASTPALM_UNROLL
    for (int i = 0; i < kRows; ++i) low[i] = high[i] = Floats{};
    do {
      for (const Term* end = terms + column->terms_end; term != end; ++term) {
        const Offsets offsets = load<Offsets>(&word);
        word = opaque(load<uint64_t>(&term[1].offsets));  // a turn ahead, or the loads would wait
        const float *first = opaque(masked + offsets.first),
                    *second = opaque(masked + offsets.second);
        const Floats weight = splat(term->weight);
        if (offsets.first == offsets.second) {
          FASTPALM_UNROLL
          for (int i = 0; i < kRows; ++i) low[i] = fma(weight, load(first + i * kLanes), low[i]);
          continue;
        }
        FASTPALM_UNROLL
        for (int i = 0; i < kRows; ++i)
          low[i] = fma(weight, load(first + i * kLanes) + load(second + i * kLanes), low[i]);
      }
      shift(low, high, column->shift);
    } while (!column++->last);
    float* row = out + column[-1].left;
    FASTPALM_UNROLL
    for (int i = 0; i < kRows; ++i, row = opaque(row + pitch)) {
      store(row, load(row) + low[i]);
      store(row + kLanes, load(row + kLanes) + high[i]);
    }
  }
}

void spread_by_vectors(Plane grad, Plane index, const Bank& bank, Rect sources, Span rows,
                       Plane out) {
  const int reach = bank.reach, directions = bank.directions, taps = bank.by_column.size;
  // The copies' spacing, modulo the cache's 4 KiB of sets, is near the golden ratio: few collide.
  constexpr int kWay = 4096 / sizeof(Floats), kSpacing = kWay * 37 / 64;
  const int filled = ceil_div(rows.size(), kRows) * kRows + 2 * reach;
  const int height = filled + ((kSpacing - filled) & (kWay - 1));
  const Scratch term_memory(sizeof(Term) * (taps + 1)), column_memory(sizeof(Column) * taps);
  Term* terms = term_memory.as<Term>();
  Column* columns = column_memory.as<Column>();
  int term_count = 0, column_count = 0;
  const auto offset = [=](const Tap& tap) {
    return (tap.direction * height + reach - tap.dy) * kLanes;
  };
  for (const Tap *tap = bank.by_column.begin(), *end = bank.by_column.end(); tap != end;) {
    const Tap& first = *tap++;
    const bool paired = tap != end && tap->dx == first.dx && tap->weight == first.weight;
    terms[term_count++] = {{offset(first), offset(paired ? *tap++ : first)}, first.weight};
    const int left = first.dx & -kLanes, next = tap != end ? tap->dx : left - 1;
    if (next != first.dx)
      columns[column_count++] = {term_count, first.dx - max(next, left), left, next < left};
  }
  terms[term_count] = {};

  const int top = rows.from - reach;
  const Scratch memory(sizeof(Floats) * bank.directions * height);
  float* masked = memory.as<float>();
  const auto copy = [=](int k, int y) { return masked + (k * height + y - top) * kLanes; };
  for (int k = 0; k < directions; ++k) {
    for (int y = top; y < sources.y.from; ++y) store(copy(k, y), Floats{});
    for (int y = sources.y.to; y < top + filled; ++y) store(copy(k, y), Floats{});
  }
  for (int x = sources.x.from; x < sources.x.to; x += kLanes) {
    const Ints inside = lanes_before(x, sources.x.to);
    for (int y = rows.from, ready = sources.y.from; y < rows.to; y += kRows) {
      for (; ready < min(y + kRows + reach, sources.y.to); ++ready) {
        const Floats pixels = inside ? load(grad.at(ready, x)) : 0;
        const Floats chosen = load(index.at(ready, x));
        Floats number{};
        for (int k = 0; k < directions; ++k, number += 1)
          store(copy(k, ready), chosen == number ? pixels : 0);
      }
      spread_rows(copy(0, y - reach), terms, {columns, column_count}, out.at(y, x), out.pitch);
    }
  }
}

void spread_by_pixels(Plane grad, Plane index, const Bank& bank, Rect sources, Plane out) {
  const int length = bank.by_direction.size / bank.directions;
  const Scratch memory(sizeof(int32_t) * bank.by_direction.size);
  int32_t* offsets = memory.as<int32_t>();
  for (int i = 0; i < bank.by_direction.size; ++i) {
    offsets[i] = bank.by_direction[i].dy * out.pitch + bank.by_direction[i].dx;
  }
  for (int y = sources.y.from; y < sources.y.to; ++y) {
    for (int x = sources.x.from; x < sources.x.to; ++x) {
      const int direction = *index.at(y, x);
      if (direction >= bank.directions) continue;
      const float value = *grad.at(y, x);
      const int32_t* line = offsets + direction * length;
      float* centre = out.at(y, x);

      for (int t = 1; t < bank.weights.size; ++t) {
        const int64_t offset = line[2 * t - 1];
        const float share = bank.weights[t] * value;
        centre[offset] += share, centre[-offset] += share;
      }
    }
  }
}

// Vectors take every direction at each pixel, so they lose with many directions or few lanes.
bool vectors_pay(const Bank& bank, Rect image) {
  constexpr float kVectorTap = 0.8f, kScalarTap = 1.6f;  // cycles
  const float vectors = float(image.y.to + 2 * bank.reach) * ceil_div(image.x.to, kLanes);
  return kVectorTap * vectors * bank.directions < kScalarTap * image.y.to * image.x.to;
}

}  // namespace

Rect spread_sources(Rect rect, const Bank& bank, Rect image) {
  return rect.grown(bank.reach).within(image).from_line();
}

Rect spread_room(Rect rect, const Bank& bank, Rect image) {
  const Rect room = spread_sources(rect, bank, image).grown(bank.reach);
  return {{room.y.from, room.y.to + kRowsPastEnd}, {room.x.from, room.x.to + 2 * kLanes}};
}

void spread(Plane grad, Plane index, const Bank& bank, Rect rect, Rect image, Plane out) {
  const Rect sources = spread_sources(rect, bank, image), room = spread_room(rect, bank, image);
  const float centre_weight = bank.weights[0];
  for (int y = room.y.from; y < room.y.to; ++y) {  // every line has the centre tap
    const int end = y >= sources.y.from && y < sources.y.to ? sources.x.to : sources.x.from;
    int x = floor_to_line(room.x.from);
    for (; x < sources.x.from; x += kLanes) store(out.at(y, x), Floats{});
    for (; x < end; x += kLanes) {
      store(out.at(y, x), lanes_before(x, end) ? centre_weight * load(grad.at(y, x)) : 0);
    }
    for (; x < room.x.to; x += kLanes) store(out.at(y, x), Floats{});
  }
  if (Spread* unrolled = unrolled_spread(bank))
    return unrolled(grad, index, bank, sources, rect.y, out);
  vectors_pay(bank, image) ? spread_by_vectors(grad, index, bank, sources, rect.y, out)
                           : spread_by_pixels(grad, index, bank, sources, out);
}

}  // namespace fastpalm::FASTPALM_ISA
