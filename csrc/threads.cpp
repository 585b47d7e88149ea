// torch's OpenMP threads spin after each of its ops, and would fight a pool of our own for the
// cores. So tasks run on those very threads, through the OpenMP runtime that torch has loaded.
// Where there is none, or it has lost its threads in a fork, they run on threads of their own.
#include "threads.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstdio>
#include <exception>
#include <fstream>
#include <new>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

namespace fastpalm {
namespace {

using OpenMpParallel = void (*)(void (*work)(void*), void* job, unsigned threads, unsigned flags);

// Whether this process is a fork, from before the module was loaded. True where it cannot tell.
bool began_as_fork() {
  constexpr unsigned kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC, in field 9 of proc_pid_stat(5)
  std::string stat;
  std::getline(std::ifstream("/proc/self/stat"), stat, '\0');
  const size_t name_end = stat.rfind(')');
  unsigned flags;
  return name_end == std::string::npos ||
         std::sscanf(&stat[name_end], ") %*c %*d %*d %*d %*d %*d %u", &flags) != 1 ||
         flags & kForkedWithoutExec;
}

OpenMpParallel openmp_parallel = [] {
  pthread_atfork(nullptr, nullptr, [] { openmp_parallel = nullptr; });
  void* const symbol = began_as_fork() ? nullptr : dlsym(RTLD_DEFAULT, "GOMP_parallel");
  return reinterpret_cast<OpenMpParallel>(symbol);
}();

struct Job {
  int64_t count;
  void (*run)(const void*, int64_t);
  const void* context;
  std::fenv_t rounding{};  // the caller's, so that denormals fare alike on every thread
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};
};

void work(void* shared) {
  Job& job = *static_cast<Job*>(shared);
  std::fenv_t own;
  std::fegetenv(&own);
  std::fesetenv(&job.rounding);
  try {
    for (int64_t i; !job.failed && (i = job.next++) < job.count;) job.run(job.context, i);
  } catch (...) {
    if (!job.failed.exchange(true)) job.error = std::current_exception();
  }
  std::fesetenv(&own);
}

void work_on_new_threads(Job& job, int64_t threads) {
  std::vector<std::thread> helpers;
  helpers.reserve(threads - 1);
  try {
    while (--threads) helpers.emplace_back(work, &job);
  } catch (const std::system_error&) {  // out of threads: those that started do it all
  }
  work(&job);
  for (auto& helper : helpers) helper.join();
}

constexpr std::align_val_t kCacheLine{64};
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kMostKeptBytes = 0;  // blocks of the exact size show every overrun
#else
constexpr size_t kMostKeptBytes = size_t{48} << 20;  // enough for the mask of a 2048² plane
#endif

// Scratch is released in reverse order, so a stack hands each user the block that it had before.
struct KeptBlocks {
  static constexpr int kMost = 16;
  struct {
    void* data;
    size_t bytes;
  } blocks[kMost];
  int count = 0;
  size_t bytes = 0;

  ~KeptBlocks() {
    while (count) operator delete(blocks[--count].data, kCacheLine);
  }
};
thread_local KeptBlocks kept;

}  // namespace

void run_tasks(int64_t count, int threads, void (*run)(const void*, int64_t), const void* context) {
  if (count <= 1 || threads <= 1) {
    for (int64_t i = 0; i < count; ++i) run(context, i);
    return;
  }
  Job job{count, run, context};
  std::fegetenv(&job.rounding);
  if (openmp_parallel) {
    openmp_parallel(work, &job, threads, 0);  // all of them: a smaller team would end the others
  } else {
    work_on_new_threads(job, std::min<int64_t>(threads, count));
  }
  if (job.error) std::rethrow_exception(job.error);
}

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t skipped = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  if (bytes >= skipped + kHugePage) {
    madvise(static_cast<char*>(data) + skipped, (bytes - skipped) & -kHugePage, MADV_HUGEPAGE);
  }
#endif
}

Scratch::Scratch(size_t bytes) {
  if (kept.count) {
    const auto block = kept.blocks[--kept.count];
    kept.bytes -= block.bytes;
    data_ = block.data, capacity_ = block.bytes;
    if (capacity_ >= bytes) return;
    operator delete(data_, kCacheLine);
  }
  data_ = operator new(bytes, kCacheLine), capacity_ = bytes;
  prefer_huge_pages(data_, bytes);
}

Scratch::~Scratch() {
  if (kept.count < KeptBlocks::kMost && kept.bytes + capacity_ < kMostKeptBytes) {
    kept.blocks[kept.count++] = {data_, capacity_};
    kept.bytes += capacity_;
  } else {
    operator delete(data_, kCacheLine);
  }
}

}  // namespace fastpalm
