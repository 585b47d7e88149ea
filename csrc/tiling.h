// Cuts a batch into tasks, and sums planes so that the cuts do not show. For *.simd.cpp files
// alone.
#pragma once

#include "canvas.h"

namespace fastpalm::FASTPALM_ISA {

// A task is one tile of a group of planes. Tiles' columns follow from the plane and the reach
// alone; their rows, in whole cells, follow the layout and the threads too.
class Tiling {
 public:
  static constexpr int kCellRows = 16;

  // `taps` is the work for each pixel. Groups are at most `most_planes` wide.
  Tiling(const Image& like, int reach, int taps, int most_threads, int most_planes = kLine)
      : image(bounds(like)), channels_(like.channels) {
    constexpr int kSide = 256, kFewestRows = 32, kGroupPixels = 1 << 16;
    constexpr double kTapsWorthSharing = 4e6;
    const double pixels = double(like.batch) * like.channels * like.height * like.width;
    threads = pixels * taps < kTapsWorthSharing ? 1 : most_threads;
    // Channels travel together where they share cache lines, or are too small to fill the lanes.
    const bool channels_last = like.channel_stride < like.column_stride;
    const int together = channels_last ? kLine : max(kGroupPixels / (like.height * like.width), 1);
    planes_ = min<int64_t>(channels_, min(together, most_planes));
    groups = like.batch * ceil_div<int64_t>(channels_, planes_);

    const int side = max(kSide, 4 * reach), fewest_rows = max(kFewestRows, 2 * reach);
    columns_ = ceil_to_line(ceil_div(like.width, ceil_div(like.width, side)));
    across = ceil_div(like.width, columns_);
    const auto cut = [&](int bands) {
      rows_ = ceil_div(ceil_div(like.height, bands), kCellRows) * kCellRows;
      tiles = across * ceil_div(like.height, rows_);
    };
    const int pixels_at_most = side * side / (channels_last ? ceil_div(planes_, 3) : 1);
    int bands = ceil_div(like.height, max(pixels_at_most / columns_, 2 * fewest_rows));
    const auto threads_idle = [&] {
      return 8 * groups * tiles < 7 * turns(groups * tiles) * threads;
    };
    cut(bands);
    while (threads_idle() && like.height / (bands + 1) >= fewest_rows) cut(++bands);
  }

  int64_t turns(int64_t tasks) const { return ceil_div<int64_t>(tasks, threads); }

  Group group(int64_t number) const {
    const int64_t each = ceil_div<int64_t>(channels_, planes_), channel = number % each * planes_;
    return {number / each, channel, int(min<int64_t>(planes_, channels_ - channel))};
  }

  Rect tile(int number) const {
    const int top = number / across * rows_, left = number % across * columns_;
    return Rect{{top, top + rows_}, {left, left + columns_}}.within(image);
  }

  // The place of a group's plane in an (N, C) tensor.
  int64_t plane_number(Group group, int plane) const {
    return group.image * channels_ + group.channel + plane;
  }

  int column_of(Rect tile) const { return tile.x.from / columns_; }

  template <class Task>
  void for_each(const Task& task) const {
    parallel_for(groups * tiles, threads,
                 [&](int64_t i) { task(group(i / tiles), tile(i % tiles)); });
  }

  Rect image;
  int64_t groups;
  int tiles, across, threads;

 private:
  int64_t channels_;
  int planes_, rows_, columns_;
};

// One sum for each plane, added up by cells in a fixed order.
class PlaneSums {
 public:
  PlaneSums(const Tiling& tiling, const Image& like)
      : tiling_(tiling),
        cells_(tiling.across * ceil_div(like.height, Tiling::kCellRows)),
        memory_(sizeof(double) * cells_ * like.batch * like.channels) {}

  // Sums the vectors that term(y, x) returns over a tile, calling it once for each.
  template <class Term>
  void add(int64_t plane, Rect tile, const Term& term) const {
    for (int top = tile.y.from; top < tile.y.to; top += Tiling::kCellRows) {
      Doubles sums{};
      for (int y = top; y < min(top + Tiling::kCellRows, tile.y.to); ++y) {
        Floats row{};
        int x = tile.x.from;
        for (; x + kLanes <= tile.x.to; x += kLanes) row += term(y, x);
        if (x < tile.x.to) row += Floats(lanes_before(x, tile.x.to) & Ints(term(y, x)));
        sums += __builtin_convertvector(row, Doubles);
      }
      double sum = 0;
      for (int lane = 0; lane < kLanes; ++lane) sum += sums[lane];
      const int cell = top / Tiling::kCellRows * tiling_.across + tiling_.column_of(tile);
      memory_.as<double>()[plane * cells_ + cell] = sum;
    }
  }

  double total(int64_t plane) const {
    double sum = 0;
    for (int cell = 0; cell < cells_; ++cell) sum += memory_.as<double>()[plane * cells_ + cell];
    return sum;
  }

 private:
  using Doubles = double __attribute__((vector_size(8 * kLanes)));

  const Tiling& tiling_;
  int cells_;
  Scratch memory_;
};

}  // namespace fastpalm::FASTPALM_ISA
