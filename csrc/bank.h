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
// A branch adds pairs of mirrored taps to a partial sum, up to a fork or the end of a line.
struct Branch {
  int resume;     // the slot that holds the sum so far, or -1 to go on from the last branch
  int pairs_end;  // its pairs follow the last branch's
  int save;       // the slot that keeps the sum for later directions, or -1
  int direction;  // the one that ends here, or -1
};

struct Bank {
  int directions, reach, blur_reach, slots;  // slot 0 holds the centre tap
  Padding padding;
  List<float> weights, blur;  // from the centre outward
  List<Tap> pairs;            // one tap of each mirrored pair, in the order of the branches
  List<Branch> branches;
  List<Tap> by_direction;  // every tap
  List<Tap> by_column;     // every tap, rightmost first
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
  std::vector<Tap> pairs_, by_direction_, by_column_;
  std::vector<Branch> branches_;
};

}  // namespace fastpalm
