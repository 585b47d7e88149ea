// Each straight piece visits only the tiles that it may ink. A tile is one vector wide. Where it
// lies in the piece's own frame is worked out in float64, so that float32 suffices inside it.
#include "strokes.h"

#include "simd.h"
#include "threads.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

constexpr int kTileRows = 32;
constexpr double kWidestInFloats = 64;  // beyond this radius, float32 would blur the rim
constexpr double kLongPiece = 1024;
constexpr float kNaN = __builtin_nanf("");

struct Point {
  double x, y;
};

// Rows `top` to `bottom` of a plane that is at least one vector wide.
struct Canvas {
  float* pixels;  // of row `top`
  int width, top, bottom;

  float* at(int x, int y) const { return pixels + int64_t{y - top} * width + x; }
  size_t bytes() const { return sizeof(float) * width * (bottom - top); }
};

// The pixels whose centres lie within `radius` of the range from a to b, cut to some bounds.
struct Range {
  int first, end;

  Range(double a, double b, double radius, int low, int high)
      : first(min<double>(max<double>(min(a, b) - radius + 0.5, low), high)),
        end(min<double>(max<double>(max(a, b) + radius + 0.5, low), high)) {}
  int size() const { return end - first; }
};

struct Pen {
  double radius;  // at which coverage reaches 0
  float fullest;  // coverage
  float value;

  Pen(const Strokes& strokes, int64_t i)
      : radius(strokes.widths[i] * 0.5 + 0.5),
        fullest(min(strokes.widths[i], 1.0f)),
        value(strokes.values ? strokes.values[i] : 1.0f) {}
  bool draws() const { return fullest > 0 && value > 0; }
  Floats coverage(Floats depth) const { return min(depth, splat(fullest)); }  // negative outside
};

struct Piece {
  Point start, end, along{1, 0};
  double per_length = 0;
  double offset;  // `aside` at the origin, negated

  Piece(Point start, Point end) : start(start), end(end) {
    const double dx = end.x - start.x, dy = end.y - start.y;
    const double length = __builtin_sqrt(dx * dx + dy * dy);
    if (length > 0) per_length = 1 / length, along = {dx * per_length, dy * per_length};
    // Products of float32 ends are exact, so this holds however far off both lie.
    offset = length > kLongPiece ? (start.y * end.x - start.x * end.y) * per_length
                                 : start.y * along.x - start.x * along.y;
  }
  double past(Point tip, Point p) const {
    return (p.x - tip.x) * along.x + (p.y - tip.y) * along.y;
  }
  double aside(Point p) const { return p.y * along.x - p.x * along.y - offset; }
};

struct Tile {
  int x, top, bottom;
};

// How a row of a tile lies to a piece.
struct Row {
  Floats depth;                    // the radius less the distance
  Floats beyond, aside, distance;  // the way from the piece, in its frame and any one unit
  Floats share;                    // how far along it the nearest point lies, before clamping
};

// Calls visit(y, row) for each row of a tile.
template <class Visit>
[[gnu::always_inline]] inline void each_row(const Piece& piece, const Pen& pen, Tile tile,
                                            Visit visit) {
  const Point corner{tile.x + 0.5, tile.top + 0.5};
  if (pen.radius > kWidestInFloats) {
    for (int y = tile.top; y < tile.bottom; ++y) {
      float depth[kLanes], beyond[kLanes], aside[kLanes], distance[kLanes], share[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) {
        const Point p{corner.x + lane, y + 0.5};
        const double from_start = piece.past(piece.start, p), side = piece.aside(p);
        const double out = min(from_start, 0.0) + max(piece.past(piece.end, p), 0.0);
        const double away = __builtin_sqrt(out * out + side * side);
        depth[lane] = pen.radius - away, share[lane] = from_start * piece.per_length;
        beyond[lane] = out / pen.radius, aside[lane] = side / pen.radius,
        distance[lane] = away / pen.radius;
      }
      visit(y, Row{load(depth), load(beyond), load(aside), load(distance), load(share)});
    }
    return;
  }
  const Floats lanes = to_floats(lane_numbers());
  const Floats along_x = splat(float(piece.along.x)), along_y = splat(float(piece.along.y));
  const Floats forward = lanes * along_x, radius = splat(float(pen.radius));
  const double from_start = piece.past(piece.start, corner);
  const Floats past_start = forward + float(from_start);
  const Floats past_end = forward + float(piece.past(piece.end, corner));
  const Floats top_aside = float(piece.aside(corner)) - lanes * along_y;
  const double per_length = min(piece.per_length, 1e12);  // keeps the products below finite
  const float top_share = from_start * per_length;
  Floats down{};
  for (int y = tile.top; y < tile.bottom; ++y, down += 1.0f) {
    const Floats beyond =
        max(min(fma(down, along_y, past_start), Floats{}), fma(down, along_y, past_end));
    const Floats aside = fma(down, along_x, top_aside);
    const Floats distance = sqrt(fma(beyond, beyond, aside * aside));
    const Floats share = fma(down, along_y, forward) * float(per_length) + top_share;
    visit(y, Row{radius - distance, beyond, aside, distance, share});
  }
}

// Calls visit(piece, tile) for tiles that cover the ink. They overlap at the canvas's right edge.
template <class Visit>
[[gnu::always_inline]] inline void each_tile(Point start, Point end, const Pen& pen,
                                             const Canvas& canvas, Visit visit) {
  Range columns(start.x, end.x, pen.radius, 0, canvas.width);
  const Range rows(start.y, end.y, pen.radius, canvas.top, canvas.bottom);
  if (columns.size() <= 0 || rows.size() <= 0) return;
  const Piece piece(start, end);
  const Point along = piece.along;
  // A long slanting piece inks little of its box: follow the band round its line.
  const bool slants = columns.size() > 2 * kLanes && rows.size() > 8 && along.x * along.y != 0;
  if (slants) {
    const auto x_at = [&](int y) { return (y * along.x - piece.offset) / along.y; };
    columns = Range(x_at(rows.first), x_at(rows.end), pen.radius / __builtin_fabs(along.y),
                    columns.first, columns.end);
  }
  for (int left = columns.first; left < columns.end; left += kLanes) {
    Range strip = rows;
    if (slants) {
      const auto y_at = [&](int x) { return (x * along.y + piece.offset) / along.x; };
      strip = Range(y_at(left), y_at(left + kLanes), pen.radius / __builtin_fabs(along.x),
                    rows.first, rows.end);
    }
    for (int top = strip.first; top < strip.end; top += kTileRows)
      visit(piece, Tile{min(left, canvas.width - kLanes), top, min(top + kTileRows, strip.end)});
  }
}

template <int kPoints>
struct Curve {
  Point control[kPoints];

  Curve(const Strokes& strokes, int64_t i) {
    const float* from = strokes.control + i * kPoints * 2;
    for (int k = 0; k < kPoints; ++k) control[k] = {from[2 * k], from[2 * k + 1]};
  }

  // Control point k's part in the point at t.
  static double basis(int k, double t) {
    double part = k == 0 || k == kPoints - 1 ? 1 : kPoints - 1;
    for (int power = 1; power < kPoints; ++power) part *= power <= k ? t : 1 - t;
    return part;
  }

  Point at(double t) const {
    Point p{0, 0};
    for (int k = 0; k < kPoints; ++k)
      p = {p.x + basis(k, t) * control[k].x, p.y + basis(k, t) * control[k].y};
    return p;
  }

  bool misses(const Canvas& canvas, double radius) const {
    Point low = control[0], high = control[0];
    for (const Point& p : control)
      low = {min(low.x, p.x), min(low.y, p.y)}, high = {max(high.x, p.x), max(high.y, p.y)};
    return Range(low.x, high.x, radius, 0, canvas.width).size() <= 0 ||
           Range(low.y, high.y, radius, canvas.top, canvas.bottom).size() <= 0;
  }

  // Wang's bound, as in fastpalm/kernels/flattening.py.
  int pieces(const Strokes& strokes) const {
    double squared = 0;
    for (int k = 2; k < kPoints; ++k) {
      const Point a = control[k - 2], b = control[k - 1], c = control[k];
      const double x = (c.x - b.x) - (b.x - a.x), y = (c.y - b.y) - (b.y - a.y);
      squared = max(squared, x * x + y * y);
    }
    const double bend = (kPoints - 1) * (kPoints - 2) * __builtin_sqrt(squared);
    const double needed = __builtin_ceil(__builtin_sqrt(bend / (8 * strokes.tolerance)));
    return min<double>(max(needed, 1.0), strokes.most_pieces);
  }

  // Calls visit(start, end, t at the start, t at the end) for each piece, in order.
  template <class Visit>
  [[gnu::always_inline]] void each_piece(const Strokes& strokes, const Pen& pen,
                                         const Canvas& canvas, Visit visit) const {
    if (!pen.draws()) return;
    if constexpr (kPoints == 2) {
      visit(control[0], control[1], 0.0, 1.0);
    } else if (!misses(canvas, pen.radius)) {
      const int count = pieces(strokes);
      Point start = control[0];
      double from = 0;
      for (int step = 1; step <= count; ++step) {
        const double to = double(step) / count;
        const Point end = at(to);
        visit(start, end, from, to);
        start = end, from = to;
      }
    }
  }
};

template <int kPoints>
void paint_curves(const Strokes& strokes, const Canvas canvas) {
  for (int64_t i = 0; i < strokes.count; ++i) {
    const Pen pen(strokes, i);
    Curve<kPoints>(strokes, i).each_piece(strokes, pen, canvas, [&](Point a, Point b, auto...) {
      each_tile(a, b, pen, canvas, [&](const Piece& piece, Tile tile) {
        each_row(piece, pen, tile, [&](int y, const Row& row) {
          float* pixels = canvas.at(tile.x, y);
          store(pixels, max(pen.value * pen.coverage(row.depth), load(pixels)));
        });
      });
    });
  }
}

[[gnu::flatten, gnu::noinline]] void paint(const Strokes& strokes, const Canvas& canvas) {
  std::memset(canvas.pixels, 0, canvas.bytes());
  if (strokes.points == 2) paint_curves<2>(strokes, canvas);
  if (strokes.points == 3) paint_curves<3>(strokes, canvas);
  if (strokes.points == 4) paint_curves<4>(strokes, canvas);
}

float sum(Floats v) {
  using Four = float __attribute__((vector_size(16)));
  Four parts[kLanes / 4];
  store(parts, v);
  for (int part = 1; part < kLanes / 4; ++part) parts[0] += parts[part];
  return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

// Goes over the painted canvas again. The first piece to meet its own ink in a pixel takes that
// pixel's gradient, and wipes it.
template <int kPoints>
[[gnu::flatten]] void claim(const Strokes& strokes, const Canvas canvas, const float* grad,
                            const StrokeGradients& out) {
  for (int64_t i = 0; i < strokes.count; ++i) {
    const Pen pen(strokes, i);
    Point by_control[kPoints] = {};
    double by_width = 0, by_value = 0;
    const float inner_slope = pen.fullest < 1 ? 1 : 0;  // of coverage, by the width
    const auto visit = [&](Point a, Point b, double from, double to) {
      each_tile(a, b, pen, canvas, [&](const Piece& piece, Tile tile) {
        Floats ahead{}, aside{}, ahead_at_end{}, aside_at_end{}, widening{}, covered{};
        each_row(piece, pen, tile, [&](int y, const Row& row) {
          float* pixels = canvas.at(tile.x, y);
          const Floats best = load(pixels), coverage = pen.coverage(row.depth);
          const Ints won = (pen.value * coverage == best) & (best > 0);
          const Ints rim = won & (row.depth < pen.fullest) & (row.distance > 0);
          store(pixels, won ? 0 : best);
          const Floats upstream = won ? load(grad + (pixels - canvas.pixels)) : 0;
          const Floats pull = upstream / row.distance;
          const Floats pull_ahead = rim ? pull * row.beyond : 0,
                       pull_aside = rim ? pull * row.aside : 0;
          const Floats share = min(max(row.share, Floats{}), splat(1.0f));
          ahead += pull_ahead, ahead_at_end = fma(pull_ahead, share, ahead_at_end);
          aside += pull_aside, aside_at_end = fma(pull_aside, share, aside_at_end);
          widening = fma(upstream, rim ? splat(0.5f) : splat(inner_slope), widening);
          covered = fma(upstream, max(coverage, Floats{}), covered);
        });
        const auto on_canvas = [&](double ahead, double aside) {
          const Point u = piece.along;
          return Point{ahead * u.x - aside * u.y, ahead * u.y + aside * u.x};
        };
        const Point whole = on_canvas(sum(ahead), sum(aside));
        const Point at_end = on_canvas(sum(ahead_at_end), sum(aside_at_end));
        for (int k = 0; k < kPoints; ++k) {
          const double first = Curve<kPoints>::basis(k, from);
          const double change = Curve<kPoints>::basis(k, to) - first;
          by_control[k].x += first * whole.x + change * at_end.x;
          by_control[k].y += first * whole.y + change * at_end.y;
        }
        by_width += sum(widening), by_value += sum(covered);
      });
    };
    Curve<kPoints>(strokes, i).each_piece(strokes, pen, canvas, visit);
    for (int k = 0; k < kPoints; ++k) {
      out.control[(i * kPoints + k) * 2] = pen.value * by_control[k].x;
      out.control[(i * kPoints + k) * 2 + 1] = pen.value * by_control[k].y;
    }
    out.widths[i] = pen.value * by_width, out.values[i] = by_value;
  }
}

bool all_finite(const float* numbers, int64_t count) {
  int bad = 0;
  for (int64_t i = 0; i < count; ++i) bad |= numbers[i] * 0 != 0;
  return !bad;
}

bool all_finite(const Strokes& strokes) {
  return all_finite(strokes.control, strokes.count * strokes.points * 2) &&
         all_finite(strokes.widths, strokes.count) &&
         (!strokes.values || all_finite(strokes.values, strokes.count));
}

void fill_nan(float* numbers, int64_t count) {
  for (int64_t i = 0; i < count; ++i) numbers[i] = kNaN;
}

void copy_rows(const float* from, int64_t from_width, float* to, int64_t to_width, int rows) {
  for (int y = 0; y < rows; ++y)
    std::memcpy(to + y * to_width, from + y * from_width,
                sizeof(float) * min(from_width, to_width));
}

}  // namespace

void draw_rows(const Strokes& strokes, float* image, int width, int top, int bottom) {
  float* rows = image + int64_t{top} * width;
  if (!all_finite(strokes)) return fill_nan(rows, int64_t{bottom - top} * width);
  if (width >= kLanes) return paint(strokes, {rows, width, top, bottom});
  const Scratch wider(sizeof(Floats) * (bottom - top));
  paint(strokes, {wider.as<float>(), kLanes, top, bottom});
  copy_rows(wider.as<float>(), kLanes, rows, width, bottom - top);
}

void draw_gradients(const Strokes& strokes, const float* grad, int width, int height,
                    const StrokeGradients& out) {
  if (!all_finite(strokes)) {
    fill_nan(out.control, strokes.count * strokes.points * 2);
    fill_nan(out.widths, strokes.count);
    return fill_nan(out.values, strokes.count);
  }
  Canvas canvas{nullptr, max(width, kLanes), 0, height};
  const Scratch planes(canvas.bytes() * (width < kLanes ? 2 : 1));
  canvas.pixels = planes.as<float>();
  if (width < kLanes) {
    float* wider = canvas.at(0, height);
    std::memset(wider, 0, canvas.bytes());
    copy_rows(grad, width, wider, kLanes, height);
    grad = wider;
  }
  paint(strokes, canvas);
  if (strokes.points == 2) claim<2>(strokes, canvas, grad, out);
  if (strokes.points == 3) claim<3>(strokes, canvas, grad, out);
  if (strokes.points == 4) claim<4>(strokes, canvas, grad, out);
}

}  // namespace fastpalm::FASTPALM_ISA
