// A block's threads as coroutines. Each runs alone until it has to wait, and
// each warp gets as far ahead as it can. Threads go upwards in some blocks and
// downwards in others, so a missing barrier gives a wrong result.
#include <cuda_pipeline.h>
#include <cuda_runtime.h>
#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#include <cstdio>
#include <deque>
#include <vector>

namespace vision_ops::cuda {
uint4 shared_memory[emulation::kMaxSharedBytes / sizeof(uint4)];
}

namespace {

using emulation::kWarp;

constexpr int kNaN = 0xff;  // As any byte of any floating-point type.
constexpr unsigned kMaxThreads = 1024;

struct Transfer {
  void* to;
  const void* from;
  size_t bytes, zero_bytes;
};

// It runs one thread after another, until one of them has to wait.
struct Fiber {
  ucontext_t context;
  char stack[32 << 10];
};

struct Thread {
  Fiber* fiber;  // Null until it starts.
  bool done;
  std::vector<Transfer> batch;
  std::deque<std::vector<Transfer>> committed;
};

struct Warp {
  unsigned waiting;
  void (*instruction)(const void*);
  alignas(16) char operands[kWarp * emulation::kMaxOperandBytes];
};

Thread threads[kMaxThreads];
Warp warps[kMaxThreads / kWarp];
std::deque<unsigned> ready;
unsigned alive, at_barrier;
bool upwards;

std::vector<Fiber*> idle;
ucontext_t host;
const std::function<void()>* kernel;

Thread& Current() { return threads[threadIdx.x]; }

void Release(unsigned first, unsigned count) {
  for (unsigned i = 0; i < count; ++i) {
    const unsigned thread = first + (upwards ? count - 1 - i : i);
    if (!threads[thread].done) ready.push_front(thread);
  }
}

void Work();

Fiber* IdleFiber() {
  if (idle.empty()) {
    Fiber* fiber = idle.emplace_back(new Fiber);
    getcontext(&fiber->context);
    fiber->context.uc_stack = {fiber->stack, 0, sizeof(fiber->stack)};
    makecontext(&fiber->context, Work, 0);
  }
  Fiber* fiber = idle.back();
  idle.pop_back();
  return fiber;
}

// Leaves `from` for the next thread that can run, or at the end for the host.
void Yield(ucontext_t& from) {
  if (alive > 0 && at_barrier == alive) at_barrier = 0, Release(0, blockDim.x);
  ucontext_t* to = &host;
  if (!ready.empty()) {
    threadIdx.x = ready.front();
    ready.pop_front();
    if (Current().fiber == nullptr) Current().fiber = IdleFiber();
    to = &Current().fiber->context;
  } else if (alive > 0) {
    emulation::Abort("Deadlock: threads wait at different barriers.");
  }
  if (to != &from) swapcontext(&from, to);
}

void Work() {
  for (;;) {
    (*kernel)();
    Current().done = true, --alive;
    Yield(idle.emplace_back(Current().fiber)->context);
  }
}

}  // namespace

void emulation::Abort(const char* message) {
  std::fprintf(stderr, "%s\n", message);
  std::abort();
}

void __syncthreads() {
  ++at_barrier;
  Yield(Current().fiber->context);
}

void emulation::RunForWarp(const void* operand, size_t bytes,
                           void (*instruction)(const void*)) {
  Warp& warp = warps[threadIdx.x / kWarp];
  if (warp.waiting > 0 && warp.instruction != instruction) {
    Abort("The lanes of a warp are at different warp-level instructions.");
  }
  warp.instruction = instruction;
  std::memcpy(warp.operands + threadIdx.x % kWarp * bytes, operand, bytes);
  if (++warp.waiting == kWarp) {
    warp.waiting = 0;
    instruction(warp.operands);
    Release(threadIdx.x / kWarp * kWarp, kWarp);
  }
  Yield(Current().fiber->context);
}

void __pipeline_memcpy_async(void* to, const void* from, size_t bytes,
                             size_t zero_bytes) {
  if ((uintptr_t(to) | uintptr_t(from)) % bytes || zero_bytes > bytes) {
    emulation::Abort("An asynchronous copy is misaligned, or of a wrong size.");
  }
  std::memset(to, kNaN, bytes);
  Current().batch.push_back({to, from, bytes, zero_bytes});
}

void __pipeline_commit() {
  Current().committed.emplace_back().swap(Current().batch);
}

void __pipeline_wait_prior(size_t batches) {
  for (auto& queue = Current().committed; queue.size() > batches;
       queue.pop_front()) {
    for (auto [to, from, bytes, zero_bytes] : queue.front()) {
      std::memset(to, 0, bytes);
      std::memcpy(to, from, bytes - zero_bytes);
    }
  }
}

cudaError_t emulation::Run(dim3 grid, dim3 block, size_t shared_bytes,
                           const std::function<void()>& body) {
  if (grid.x == 0 || block.x > kMaxThreads ||
      shared_bytes > GetSharedMemoryLimit()) {
    return cudaErrorInvalidValue;
  }
  char* shared = reinterpret_cast<char*>(vision_ops::cuda::shared_memory);
  ASAN_UNPOISON_MEMORY_REGION(shared, shared_bytes);
  ASAN_POISON_MEMORY_REGION(shared + shared_bytes,
                            kMaxSharedBytes - shared_bytes);
  gridDim = grid, blockDim = block, kernel = &body;
  for (unsigned i = 0; i < grid.x; ++i) {
    blockIdx.x = mirrored ? grid.x - 1 - i : i;
    upwards = (blockIdx.x % 2 == 0) != mirrored;
    std::memset(shared, kNaN, shared_bytes);
    for (alive = 0; alive < block.x; ++alive) {
      threads[alive].fiber = nullptr, threads[alive].done = false;
    }
    Release(0, block.x);
    Yield(host);
  }
  return cudaSuccess;
}
