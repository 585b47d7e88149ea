// The line ops, tile by tile: read into floats, pad, filter, finish, write.
#include "canvas.h"
#include "tiling.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

constexpr int kPixelCost = 32;  // of reading, finishing and writing, in taps

Tiling tiling_for(const Image& like, const Bank& bank, int threads, int most_planes = kLine) {
  return {like, bank.reach, bank.by_direction.size + kPixelCost, threads, most_planes};
}

// Calls visit(y, x) for each vector of a rect that starts on a cache line.
template <class Visit>
void for_each_vector(Rect rect, const Visit& visit) {
  for (int y = rect.y.from; y < rect.y.to; ++y) {
    for (int x = rect.x.from; x < rect.x.to; x += kLanes) visit(y, x);
  }
}

// The pixels that a tile's responses depend on.
class Window {
 public:
  Window(const Image& x, Group group, Rect tile, const Bank& bank)
      : bank_(bank),
        image_(bounds(x)),
        tile_(tile),
        lined_(tile.grown(bank.reach)),
        blurred_(lined_.within(image_).grown(bank.blur_reach)),
        pixels_(bank.blur.size ? Canvas(blurred_, group.planes)
                : planes_as_lanes(bank, tile, image_, group.planes)
                    ? Canvas(x, group, tile)
                    : Canvas(lined_, group.planes)) {
    read(x, group, blurred_.within(image_).from_line(), pixels_);
  }

  Plane operator[](int plane) const { return pixels_[plane]; }

  void filter(float sign, Choice choice, const Canvas& out, const Canvas& index) const {
    if (!bank_.blur.size) return respond(pixels_, bank_, sign, tile_, image_, choice, out, index);
    const Canvas detail(lined_, pixels_.planes);
    for (int c = 0; c < detail.planes; ++c) {
      pad(pixels_[c], blurred_, image_, bank_.padding);
      blur(pixels_[c], bank_, lined_.within(image_), true, detail[c]);
    }
    respond(detail, bank_, sign, tile_, image_, choice, out, index);
  }

 private:
  const Bank& bank_;
  Rect image_, tile_, lined_, blurred_;
  Canvas pixels_;
};

// The same for the transpose: the gradients and directions that reach a tile.
class AdjointWindow {
 public:
  AdjointWindow(const Image& grad, const Image& index, Group group, Rect tile, const Bank& bank)
      : bank_(bank),
        image_(bounds(grad)),
        blurred_(with_folding(tile, bank.blur_reach, image_)),
        lined_(with_folding(blurred_.grown(bank.blur_reach).within(image_), bank.reach, image_)),
        sources_(spread_sources(lined_, bank, image_)),
        grad_(grad, group, sources_),
        index_(sources_, group.planes) {
    read(grad, group, sources_, grad_);
    read(index, group, sources_, index_);
  }

  Plane operator[](int plane) const { return grad_[plane]; }

  // Passes `use` a function that returns the result's vector at (y, x).
  template <class Use>
  void filter(int plane, const Use& use) const {
    const Canvas room(spread_room(lined_, bank_, image_).grown(2 * bank_.blur_reach));
    const Plane lines = room[0];
    spread(grad_[plane], index_[plane], bank_, lined_, image_, lines);
    fold(lines, lined_, image_, bank_.padding);
    if (!bank_.blur.size) return use([lines](int y, int x) { return load(lines.at(y, x)); });
    const Canvas canvas(blurred_);
    const Plane smooth = canvas[0];
    pad(lines, blurred_.grown(bank_.blur_reach), image_, Padding::zeros);
    blur(lines, bank_, blurred_, false, smooth);
    fold(smooth, blurred_, image_, bank_.padding);
    use([=](int y, int x) { return load(smooth.at(y, x)) - load(lines.at(y, x)); });
  }

 private:
  const Bank& bank_;
  Rect image_, blurred_, lined_, sources_;
  Canvas grad_, index_;
};

// Each plane's mean. It takes a pass of its own only where no task sees a whole plane.
class Means {
 public:
  Means(const Tiling& tiling, const Image& x) : tiling_(tiling), sums_(tiling, x) {
    if (tiling.tiles == 1) return;
    tiling.for_each([&](Group group, Rect tile) {
      const Canvas pixels(x, group, tile);
      read(x, group, tile, pixels);
      for (int c = 0; c < group.planes; ++c) add(tiling.plane_number(group, c), tile, pixels[c]);
    });
  }

  float of(int64_t plane, Plane tile_pixels) const {
    if (tiling_.tiles == 1) add(plane, tiling_.image, tile_pixels);
    return sums_.total(plane) / (tiling_.image.y.to * tiling_.image.x.to);
  }

 private:
  void add(int64_t plane, Rect tile, Plane pixels) const {
    sums_.add(plane, tile, [pixels](int y, int x) { return load(pixels.at(y, x)); });
  }

  const Tiling& tiling_;
  PlaneSums sums_;
};

// Writes the largest response to sign * x, after finish(group, c, tile, x, response).
template <class Finish>
void filter_largest(const Tiling& tiling, const Image& x, const Bank& bank, float sign,
                    const Image& out, const Image& index, const Finish& finish) {
  tiling.for_each([&](Group group, Rect tile) {
    const Canvas best(out, group, tile), directions(tile, index.data ? group.planes : 0);
    const Window window(x, group, tile, bank);
    index.data ? window.filter(sign, Choice::largest_and_index, best, directions)
               : window.filter(sign, Choice::largest, best, best);
    for (int c = 0; c < group.planes; ++c) finish(group, c, tile, window[c], best[c]);
    write(best, tile, out, group);
    if (index.data) write(directions, tile, index, group);
  });
}

// Writes the masks of the planes that score(group, tile, scores, floors) fills. A score must be
// larger in size than the highest floor that any tile gave its plane.
template <class Score>
void write_masks(const Tiling& tiling, int keep, const Image& out, float* thresholds,
                 const Score& score) {
  // A threshold needs its whole plane: threads take whole planes, or share each in turn.
  const bool share =
      tiling.groups * tiling.turns(tiling.tiles) < tiling.turns(tiling.groups) * tiling.tiles;
  const int sharing = share ? tiling.threads : 1;
  parallel_for(tiling.groups, share ? 1 : tiling.threads, [&](int64_t number) {
    const Group group = tiling.group(number);
    const Canvas scores(out, group, tiling.image);
    const Scratch memory(sizeof(float) * group.planes * tiling.tiles);
    float* floors = memory.as<float>();
    parallel_for(tiling.tiles, sharing, [&](int64_t tile) {
      score(group, tiling.tile(tile), scores, floors + tile * group.planes);
    });
    Ranking rankings[kLine];
    for (int c = 0; c < group.planes; ++c) {
      rankings[c] = rank(scores[c], tiling.image, keep, sharing);
      thresholds[tiling.plane_number(group, c)] = rankings[c].threshold;
      for (int tile = 1; tile < tiling.tiles; ++tile) {
        floors[c] = max(floors[c], floors[tile * group.planes + c]);
      }
    }
    parallel_for(tiling.tiles, sharing, [&](int64_t tile) {
      for (int c = 0; c < group.planes; ++c) {
        const Plane plane = scores[c];
        const float threshold = rankings[c].threshold, least = rankings[c].least, floor = floors[c];
        const Floats rest = splat(threshold - threshold);  // 0, or NaN
        for_each_vector(tiling.tile(tile), [=](int y, int x) {
          const Floats v = load(plane.at(y, x));
          const Ints kept = (v >= threshold) & (v > least) & (abs(v) > floor);
          store(plane.at(y, x), kept ? 1 : rest);
        });
      }
      write(scores, tiling.tile(tile), out, group);
    });
  });
}

// Masks hold whole planes, so only small ones travel together.
int most_mask_planes(const Image& x) {
  return max(min((1 << 22) / (x.height * x.width), kLine), 1);
}

float largest_size(Plane plane, Rect tile) {
  Ints sizes{};
  for_each_vector(tile, [&](int y, int x) {
    sizes = max(sizes, lanes_before(x, tile.x.to) & Ints(abs(load(plane.at(y, x)))));
  });
  float largest = 0;
  for (int lane = 0; lane < kLanes; ++lane) largest = max(largest, Floats(sizes)[lane]);
  return largest;
}

}  // namespace

void filter_max(const Image& x, const Bank& bank, const Image& out, const Image& index,
                int threads) {
  filter_largest(tiling_for(out, bank, threads), x, bank, 1, out, index, [](auto...) {});
}

void filter_at(const Image& x, const Image& index, const Bank& bank, const Image& out,
               int threads) {
  tiling_for(out, bank, threads).for_each([&](Group group, Rect tile) {
    const Canvas chosen(out, group, tile), directions(tile, group.planes);
    const Window window(x, group, tile, bank);
    read(index, group, tile, directions);
    window.filter(1, Choice::at_index, chosen, directions);
    write(chosen, tile, out, group);
  });
}

void filter_adjoint(const Image& grad, const Image& index, const Bank& bank, const Image& out,
                    int threads) {
  tiling_for(out, bank, threads).for_each([&](Group group, Rect tile) {
    const AdjointWindow window(grad, index, group, tile, bank);
    const Canvas result(out, group, tile);
    for (int c = 0; c < group.planes; ++c) {
      window.filter(c, [tile, given = window[c], plane = result[c]](const auto& adjoint) {
        for_each_vector(tile, [=](int y, int x) {
          store(plane.at(y, x), adjoint(y, x) + nan_if_infinite(load(given.at(y, x))));
        });
      });
    }
    write(result, tile, out, group);
  });
}

void enhance(const Image& x, const float* scale, const Bank& bank, bool dark, const Image& out,
             const Image& index, int threads) {
  const Tiling tiling = tiling_for(out, bank, threads);
  const Means means(tiling, x);
  const float sign = dark ? -1 : 1;
  const auto finish = [&](Group group, int c, Rect tile, Plane pixels, Plane best) {
    const float mean = means.of(tiling.plane_number(group, c), pixels);
    const float factor = scale[group.channel + c];
    for_each_vector(tile, [=](int y, int x) {
      store(best.at(y, x), load(pixels.at(y, x)) + factor * (sign * load(best.at(y, x)) - mean));
    });
  };
  filter_largest(tiling, x, bank, sign, out, index, finish);
}

void enhance_backward(const Image& grad, const Image& x, const float* scale, const Image& index,
                      const Bank& bank, const Image& grad_x, float* grad_scale, int threads) {
  const Tiling tiling = tiling_for(grad_x, bank, threads);
  const Means means(tiling, grad);
  const PlaneSums products(tiling, x);
  tiling.for_each([&](Group group, Rect tile) {
    const AdjointWindow window(grad, index, group, tile, bank);
    const Canvas pixels(x, group, tile), result(grad_x, group, tile);
    read(x, group, tile, pixels);
    for (int c = 0; c < group.planes; ++c) {
      const int64_t number = tiling.plane_number(group, c);
      const Plane given = window[c], input = pixels[c], plane = result[c];
      const float mean = means.of(number, given), factor = scale[group.channel + c];
      window.filter(c, [&](const auto& adjoint) {
        products.add(number, tile, [=](int y, int x) {
          const Floats lines = adjoint(y, x) - mean;
          store(plane.at(y, x), load(given.at(y, x)) + factor * lines);
          return lines * load(input.at(y, x));
        });
      });
    }
    write(result, tile, grad_x, group);
  });
  for (int64_t plane = 0; plane < x.batch * x.channels; ++plane) {
    grad_scale[plane] = products.total(plane);
  }
}

void binarize(const Image& x, int keep, const Image& out, float* threshold, int threads) {
  const Tiling tiling(out, 0, kPixelCost, threads, most_mask_planes(x));
  write_masks(tiling, keep, out, threshold,
              [&](Group group, Rect tile, const Canvas& scores, float* floors) {
                read(x, group, tile, scores);
                for (int c = 0; c < group.planes; ++c) floors[c] = -1;
              });
}

void pcem(const Image& x, const Bank& bank, int keep, float round_off, const Image& out,
          float* threshold, int threads) {
  write_masks(tiling_for(out, bank, threads, most_mask_planes(x)), keep, out, threshold,
              [&](Group group, Rect tile, const Canvas& scores, float* floors) {
                const Window window(x, group, tile, bank);
                for (int c = 0; c < group.planes; ++c) {
                  floors[c] = round_off * largest_size(window[c], tile);
                }
                window.filter(1, Choice::largest, scores, scores);
              });
}

}  // namespace fastpalm::FASTPALM_ISA
