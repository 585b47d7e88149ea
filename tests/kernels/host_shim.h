// Just enough of CUDA to run a kernel's own source on the host. Each thread of a block is a
// coroutine, and a barrier lets the others run until all have arrived.

#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)

struct Index {
  unsigned x;
};
static Index threadIdx, blockIdx, gridDim;
static float* shared_memory;

template <class To, class From>
static To bits_as(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}
static float __uint_as_float(unsigned bits) { return bits_as<float>(bits); }
static unsigned __float_as_uint(float value) { return bits_as<unsigned>(value); }
static int __float_as_int(float value) { return bits_as<int>(value); }
static float __fmul_rn(float a, float b) { return a * b; }
static int __float2int_rn(float value) { return std::lrint(value); }
static float half_to_float(unsigned short bits) { return bits_as<_Float16>(bits); }
static unsigned short float_to_half(float value) {
  return bits_as<unsigned short>(_Float16(value));
}
static void atomicAdd(int* target, int value) { *target = unsigned(*target) + value; }

template <class T>
static T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
static T max(T a, T b) {
  return a < b ? b : a;
}

static unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

static jmp_buf scheduler, paused[1024];
static unsigned block_threads;

struct Barrier {
  unsigned arrived, round;

  void wait(unsigned threads) {
    const unsigned mine = round;
    if (++arrived == threads) arrived = 0, ++round;
    while (round == mine)
      if (!_setjmp(paused[threadIdx.x])) _longjmp(scheduler, 1);
  }
};
static Barrier block_barrier, warp_barriers[32];

static void __syncthreads() { block_barrier.wait(block_threads); }

template <class T>
static T __shfl_xor_sync(unsigned, T value, int lanes) {
  static T offered[1024];
  offered[threadIdx.x] = value;
  warp_barriers[threadIdx.x / 32].wait(32);
  value = offered[threadIdx.x ^ lanes];
  warp_barriers[threadIdx.x / 32].wait(32);
  return value;
}

template <class... Parameters, size_t... i>
static void call(void (*kernel)(Parameters...), const long long* args, std::index_sequence<i...>) {
  kernel(bits_as<Parameters>(args[i])...);
}

template <auto kernel, class... Parameters>
static void run(void (*)(Parameters...), unsigned blocks, unsigned threads, size_t shared_bytes,
                const long long* arguments, size_t count) {
  if (count != sizeof...(Parameters)) std::abort();
  constexpr size_t STACK = 1 << 17, GUARD = 4096;
  static const long long* args;
  static std::vector<char> finished;
  args = arguments, block_threads = threads, gridDim.x = blocks;
  char* stacks = static_cast<char*>(std::malloc(threads * STACK));
  std::vector<unsigned char> memory;

  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    memory.assign(shared_bytes + 2 * GUARD, 0xff);  // NaNs, so that reading what nobody wrote shows
    shared_memory = reinterpret_cast<float*>(memory.data() + GUARD);
    finished.assign(threads, false);
    for (volatile bool started = false, busy = true; busy; started = true) {
      busy = false;
      for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
        if (finished[threadIdx.x]) continue;
        busy = true;
        if (_setjmp(scheduler)) continue;
        if (started) _longjmp(paused[threadIdx.x], 1);
        ucontext_t fresh;
        getcontext(&fresh);
        fresh.uc_stack = {stacks + threadIdx.x * STACK, 0, STACK};
        makecontext(
            &fresh,
            [] {
              call(kernel, args, std::index_sequence_for<Parameters...>());
              finished[threadIdx.x] = true;
              _longjmp(scheduler, 1);
            },
            0);
        setcontext(&fresh);
      }
    }
    for (size_t i = 0; i < GUARD; ++i)
      if ((memory[i] & memory[GUARD + shared_bytes + i]) != 0xff) std::abort();
  }
  std::free(stacks);
}

#define EXPORT_LAUNCH                                                                 \
  extern "C" void launch(unsigned blocks, size_t shared_bytes, const long long* args, \
                         size_t count) {                                              \
    run<kernel>(kernel, blocks, THREADS, shared_bytes, args, count);                  \
  }
