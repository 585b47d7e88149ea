// A line filter, as defined in fastpalm/kernels/bank.py, laid out for the inner loops.
#pragma once

#include <utility>
#include <vector>

namespace fastpalm {

enum class Padding { replicate, zeros, reflect, symmetric };

// SIMD files read arrays through this, which leaves no library code in them.
template <class T>
struct List {
  const T* items;
  int size;
  [[gnu::always_inline]] const T& operator[](int i) const { return items[i]; }
  [[gnu::always_inline]] const T* begin() const { return items; }
  [[gnu::always_inline]] const T* end() const { return items + size; }
};

struct Tap {
  int dy, dx;
  float weight;
  int direction;
};

// Neighbouring directions share their inner taps, so the bank is a tree rooted at the centre tap.
// Each direction is a branch: it resumes a partial sum that an earlier one saved in a slot.
struct Branch {
  int slot, depth;  // the sum so far, and how many pairs it holds
};

// The taps at (dy, dx) and (-dy, -dx).
struct Pair {
  int dy, dx;
  int save;  // the slot that keeps the sum after this pair, or 0
};

struct Offset {
  int dy, dx;
};

// Step t of the lines that walks.simd.cpp unrolls, 15 degrees apart. They define nothing: a bank
// takes that path only where its own taps turn out to be these.
constexpr int kWalkAngles = 12, kLongestWalk = 17;
[[gnu::always_inline]] constexpr Offset walk_offset(int angle, int t) {
  constexpr double kTangents[] = {0, 0.2679492, 0.5773503, 1};  // of 0, 15, 30 and 45 degrees
  const int from_axis = angle % 6 > 3 ? 6 - angle % 6 : angle % 6;
  const int aside = int(t * kTangents[from_axis] + 0.5) * (angle > 6 ? -1 : 1);
  return angle > 3 && angle < 9 ? Offset{t, aside} : Offset{aside, t};
}

struct Bank {
  int directions, reach, dilation, blur_reach;
  int slots;      // slot 0 holds the centre tap
  bool walkable;  // whether its lines are those of `walk_offset`, dilated
  Padding padding;
  List<float> weights, blur;  // from the centre outward
  List<Branch> branches;
  List<Pair> pairs;        // those past its depth, of each branch in turn
  List<Tap> by_direction;  // every tap but the centre
  List<Tap> by_column;     // the same, rightmost first, then heaviest
};

// Owns the arrays of a Bank.
class BankStore {
 public:
  using Line = std::vector<std::pair<int, int>>;  // (dy, dx), from the centre outward

  BankStore(const std::vector<Line>& lines, std::vector<float> weights, std::vector<float> blur,
            Padding padding);
  BankStore(const BankStore&) = delete;

  Bank bank{};

 private:
  void grow_tree(const std::vector<Line>& lines);

  std::vector<float> weights_, blur_;
  std::vector<Tap> by_direction_, by_column_;
  std::vector<Pair> pairs_;
  std::vector<Branch> branches_;
};

}  // namespace fastpalm
