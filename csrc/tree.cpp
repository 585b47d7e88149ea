// Grows vascular trees and makes their vessels wind. fastpalm/synth/growth.py is the definition.
#include <cmath>

#include "patterns.h"
#include "patterns_batch.h"

namespace fastpalm {
namespace {

struct Point {
  float x, y, z;
};

Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
Point operator*(Point a, float factor) { return {a.x * factor, a.y * factor, a.z * factor}; }
float dot(Point a, Point b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
Point cross(Point a, Point b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

constexpr int kDirections = 4096;

Point least_volume(const Point (&ends)[3], const float* cotangents) {
  const Point normal = cross(ends[1] - ends[0], ends[2] - ends[0]);
  const float area = std::sqrt(dot(normal, normal));
  Point sum{};
  float total = 0;
  for (int i = 0; i < 3; ++i) {
    const float pull =
        dot(ends[(i + 1) % 3] - ends[i], ends[(i + 2) % 3] - ends[i]) + area * cotangents[i];
    if (pull <= 1e-6f) return ends[i];
    sum = sum + ends[i] * (1 / pull), total += 1 / pull;
  }
  return sum * (1 / total);
}

Point junction(const Point (&ends)[3], const float* cotangents) {
  const Point centre = (ends[0] + ends[1] + ends[2]) * (1.f / 3);
  const Point way = least_volume(ends, cotangents) - centre;
  float share = 1;
  for (const Point end : ends) {
    const Point arm = end - centre;
    const float ahead = dot(arm, way), spare = dot(arm, arm) - 1;
    const float crossing = ahead * ahead - dot(way, way) * spare;
    if (spare <= 0) return centre;
    if (ahead > 0 && crossing > 0) share = std::min(share, spare / (ahead + std::sqrt(crossing)));
  }
  return centre + way * share;
}

// Vessel i runs from node parents[i] to node i.
struct Tree {
  Point* nodes;
  int64_t *parents, *fed;
  int size;

  void grow(const Point* terminals, int count, const float* cotangents) {
    VesselColumns columns{};
    std::fill_n(columns.start[0], columns.kMost, columns.kNowhere);
    const auto enter = [&](int i) {
      const Point start = nodes[parents[i]], way = nodes[i] - start;
      columns.start[0][i] = start.x, columns.start[1][i] = start.y, columns.start[2][i] = start.z;
      columns.way[0][i] = way.x, columns.way[1][i] = way.y, columns.way[2][i] = way.z;
      columns.inverse_square[i] = 1 / (dot(way, way) + 1e-12f);
    };
    for (int i = 0; i < size; ++i) {
      if (parents[i] >= 0) enter(i);
    }
    const auto nearest = FASTPALM_DISPATCH(nearest_vessel);
    for (const Point* terminal = terminals; terminal < terminals + count; ++terminal) {
      const float point[] = {terminal->x, terminal->y, terminal->z};
      const int split = nearest(columns, size, point), fork = size++, tip = size++;
      const Point ends[] = {nodes[parents[split]], nodes[split], *terminal};
      nodes[fork] = junction(ends, cotangents + 3 * fed[split]), nodes[tip] = *terminal;
      parents[fork] = parents[split], parents[split] = parents[tip] = fork;
      fed[fork] = fed[split];
      for (int64_t i = tip; parents[i] >= 0; i = parents[i]) ++fed[i];
      enter(split), enter(fork), enter(tip);
    }
  }

  void wind(uint64_t key, const Point* directions, std::vector<Segment<3, int32_t>>& out) const {
    for (int i = 0; i < size; ++i) {
      if (parents[i] < 0) continue;
      const uint64_t own_key = random_word(key, i);
      Point at = nodes[parents[i]];
      for (int step = 0, arrived = false; !arrived; ++step) {
        const Point way = nodes[i] - at;
        const float left = std::sqrt(dot(way, way));
        arrived = !(left > 1);
        const Point heading = way + directions[random_level(own_key, step) % kDirections] * left;
        const Point next =
            arrived ? nodes[i] : at + heading * (1 / std::sqrt(dot(heading, heading)));
        auto& segment = out.emplace_back();
        segment.start = {at.x, at.y, at.z}, segment.end = {next.x, next.y, next.z}, segment.tag = i;
        at = next;
      }
    }
  }
};

py::tuple grow_trees(Array<int64_t> keys, Array<float> nodes, Array<int64_t> parents,
                     Array<int64_t> fed, Array<int64_t> sizes, Array<float> terminals,
                     Array<int64_t> counts, Array<float> cotangents, Array<float> directions,
                     int threads) {
  const py::ssize_t trees = keys.size(), room = nodes.shape(1), most = terminals.shape(1);
  check_shape(nodes, {trees, std::min<py::ssize_t>(room, VesselColumns::kMost), 3});
  check_shape(parents, {trees, room});
  check_shape(fed, {trees, room});
  check_shape(sizes, {trees});
  check_shape(terminals, {trees, most, 3});
  check_shape(counts, {trees});
  check_shape(cotangents, {room, 3});
  check_shape(directions, {kDirections, 3});
  return batch_of_segments<3, int32_t>(trees, threads, [&](int64_t i, auto& segments) {
    if (counts.at(i) > most || sizes.at(i) + 2 * counts.at(i) > room) {
      throw py::value_error("a tree has no room for its terminals");
    }
    Tree tree{reinterpret_cast<Point*>(nodes.mutable_data(i)), parents.mutable_data(i),
              fed.mutable_data(i), int(sizes.at(i))};
    tree.grow(reinterpret_cast<const Point*>(terminals.data(i)), counts.at(i), cotangents.data());
    tree.wind(keys.at(i), reinterpret_cast<const Point*>(directions.data()), segments);
  });
}

const Bindings bindings([](py::module_& m) { m.def("grow_trees", &grow_trees); });

}  // namespace
}  // namespace fastpalm
