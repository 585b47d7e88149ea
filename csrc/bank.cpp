#include "bank.h"

#include <algorithm>
#include <cstdlib>
#include <map>

namespace fastpalm {

template <class T>
static List<T> list_of(const std::vector<T>& items) {
  return {items.data(), int(items.size())};
}

static bool walkable(const Bank& bank, const std::vector<BankStore::Line>& lines) {
  const int steps = lines.at(0).size();
  if (kWalkAngles % bank.directions || steps < 1 || steps > kLongestWalk) return false;
  for (int k = 0; k < bank.directions; ++k) {
    for (int t = 1; t <= steps; ++t) {
      const Offset tap = walk_offset(k * kWalkAngles / bank.directions, t);
      const int dy = tap.dy * bank.dilation, dx = tap.dx * bank.dilation;
      const auto own = lines[k][t - 1];
      if (own != std::pair(dy, dx) && own != std::pair(-dy, -dx)) return false;
    }
  }
  return true;
}

BankStore::BankStore(const std::vector<Line>& lines, std::vector<float> weights,
                     std::vector<float> blur, Padding padding)
    : weights_(std::move(weights)), blur_(std::move(blur)) {
  bank.directions = lines.size();
  for (int k = 0; k < bank.directions; ++k) {
    for (size_t t = 1; t < weights_.size(); ++t) {
      const auto [dy, dx] = lines[k].at(t - 1);
      by_direction_.push_back({dy, dx, weights_[t], k});
      by_direction_.push_back({-dy, -dx, weights_[t], k});
      bank.reach = std::max({bank.reach, std::abs(dy), std::abs(dx)});
    }
  }
  by_column_ = by_direction_;
  std::stable_sort(by_column_.begin(), by_column_.end(), [](const Tap& a, const Tap& b) {
    return a.dx != b.dx ? a.dx > b.dx : a.weight > b.weight;
  });
  grow_tree(lines);
  bank.dilation = std::max(bank.reach / std::max(int(weights_.size()) - 1, 1), 1);
  bank.walkable = walkable(bank, lines);
  bank.blur_reach = std::max(int(blur_.size()) - 1, 0);
  bank.padding = padding;
  bank.weights = list_of(weights_), bank.blur = list_of(blur_);
  bank.pairs = list_of(pairs_), bank.branches = list_of(branches_);
  bank.by_direction = list_of(by_direction_), bank.by_column = list_of(by_column_);
}

void BankStore::grow_tree(const std::vector<Line>& lines) {
  const int half = weights_.size() - 1;
  const auto start_of = [&](int k, int length) {
    return Line(lines[k].begin(), lines[k].begin() + length);
  };
  std::map<Line, int> slots{{{}, 0}};
  for (int k = 0; k < bank.directions; ++k) {
    const auto first = lines[k].begin();
    int depth = 0;
    for (int earlier = 0; earlier < k; ++earlier) {
      const auto fork = std::mismatch(first, first + half, lines[earlier].begin()).first;
      depth = std::max(depth, int(fork - first));
    }
    branches_.push_back({slots.emplace(start_of(k, depth), slots.size()).first->second, depth});
  }
  for (int k = 0; k < bank.directions; ++k) {
    for (int t = branches_[k].depth; t < half; ++t) {
      const auto fork = slots.find(start_of(k, t + 1));
      pairs_.push_back(
          {lines[k][t].first, lines[k][t].second, fork == slots.end() ? 0 : fork->second});
    }
  }
  bank.slots = slots.size();
}

}  // namespace fastpalm
