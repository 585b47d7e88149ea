// Parallel loops and their scratch memory. Both are safe to use from SIMD files.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fastpalm {

void run_tasks(int64_t count, int threads, void (*run)(const void*, int64_t), const void* context);

// Calls task(i) for each i below `count`, in any order, on at most `threads` threads.
// Rethrows the first exception that a task throws.
template <class Task>
void parallel_for(int64_t count, int threads, const Task& task) {
  const auto run = [](const void* task, int64_t i) { (*static_cast<const Task*>(task))(i); };
  run_tasks(count, threads, run, &task);
}

// A hint for memory that is about to be filled. Mapping it by small pages can take longer than
// that.
void prefer_huge_pages(void* data, size_t bytes);

// Uninitialised memory, aligned to a cache line. Each thread keeps the smaller blocks that it has
// used, since fresh pages cost more than most kernels.
class Scratch {
 public:
  explicit Scratch(size_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  template <class T>
  [[gnu::always_inline]] T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_;
  size_t capacity_;
};

}  // namespace fastpalm
