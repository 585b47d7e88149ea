#include "patterns.h"

#include "simd.h"

namespace fastpalm::FASTPALM_ISA {

int nearest_vessel(const VesselColumns& vessels, int count, const float* point) {
  Floats least = splat(__builtin_inff());
  Ints nearest{};
  for (int first = 0; first < count; first += kLanes) {
    Floats from[3], way[3], along{}, square{};
    for (int axis = 0; axis < 3; ++axis) {
      from[axis] = point[axis] - load(vessels.start[axis] + first);
      way[axis] = load(vessels.way[axis] + first);
      along += from[axis] * way[axis];
    }
    along = min(max(along * load(vessels.inverse_square + first), Floats{}), splat(1.f));
    for (int axis = 0; axis < 3; ++axis) {
      const Floats away = from[axis] - along * way[axis];
      square += away * away;
    }
    nearest = square < least ? lane_numbers() + first : nearest;
    least = min(square, least);
  }
  float overall = least[0];
  for (int lane = 1; lane < kLanes; ++lane) overall = min(overall, least[lane]);
  nearest = least == overall ? nearest : splat(INT32_MAX);
  int first = nearest[0];
  for (int lane = 1; lane < kLanes; ++lane) first = min(first, nearest[lane]);
  return first;
}

// fastpalm/synth/strands.py explains the step.
void walk_lanes(StrandColumns& strands, int count, uint64_t key, const float* normal) {
  for (int first = 0; first < count; first += kLanes) {
    const Floats sense = load(strands.sense + first), last_x = load(strands.last_x + first);
    Floats x = load(strands.x[0] + first), y = load(strands.y[0] + first);
    Ints walking = lane_numbers() + first < count, steps{};
    for (int step = 0; step < StrandColumns::kMostSteps; ++step) {
      walking &= sense * (last_x - x) > 0;
      if (!lane_bits(walking)) break;
      steps -= walking;
      Floats turn{};
      for (int lane = 0; lane < kLanes && first + lane < count; lane += 4) {
        const uint64_t word = random_word(key, (step * count + first + lane) / 4);
        for (int i = 0; i < 4; ++i) turn[lane + i] = normal[uint16_t(word >> 16 * i)] * 0.3f;
      }
      Floats height = load(strands.coefficients[0] + first), slope{};
      for (int i = 1; i < 5; ++i) {
        slope = slope * x + height;
        height = height * x + load(strands.coefficients[i] + first);
      }
      const Floats cos = 1 / sqrt(1 + slope * slope), sin = slope * cos;
      const Floats aside = (y - height) * cos;
      const Floats back = abs(sin * (14 + cos) / (9 + 6 * cos) * turn);
      turn = abs(aside) > 0.01f ? (aside * sense > 0 ? -back : back) : turn;
      const Floats half = turn * (0.5f + turn * turn * (1.f / 24)), square = half * half;
      const Floats length = sense * 0.01f / (1 + square), ahead = 1 - square, left = 2 * half;
      x = walking ? x + (cos * ahead - sin * left) * length : x;
      y = walking ? y + (sin * ahead + cos * left) * length : y;
      store(strands.x[step + 1] + first, x);
      store(strands.y[step + 1] + first, y);
    }
    store(strands.steps + first, steps);
  }
}

}  // namespace fastpalm::FASTPALM_ISA
