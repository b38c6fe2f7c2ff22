// Parallel loops on TensorFlow's or XLA's thread pool.
#ifndef CC_KERNELS_COMMON_CPU_THREAD_POOL_H_
#define CC_KERNELS_COMMON_CPU_THREAD_POOL_H_

#include <atomic>
#include <cfenv>
#include <cstdint>
#include <functional>
#include <utility>

namespace vision_ops::cpu {

// Sets this thread's floating-point environment for a scope. The pool threads
// of a parallel loop inherit the calling thread's.
class ScopedFloatEnvironment {
 public:
  explicit ScopedFloatEnvironment(const std::fenv_t* environment) {
    std::fegetenv(&saved_environment_);
    std::fesetenv(environment);
  }
  ~ScopedFloatEnvironment() { std::fesetenv(&saved_environment_); }

 private:
  std::fenv_t saved_environment_;
};

// TensorFlow flushes denormals to 0, which would break bit-exact copies.
struct ScopedKeepDenormals : ScopedFloatEnvironment {
  ScopedKeepDenormals() : ScopedFloatEnvironment(FE_DFL_ENV) {}
};

// Yields the indices [0, task_count), each once and in order. Thread-safe.
class TaskQueue {
 public:
  TaskQueue(int64_t task_count, int64_t thread_count)
      : task_count_(task_count), thread_count_(thread_count) {}

  bool TryPop(int64_t& task) { return (task = next_index_++) < task_count_; }
  void Cancel() { next_index_ = task_count_; }

  // Calls `body(task, next_task)`, where `next_task` is this thread's next
  // task, to prefetch for. Near the end of the queue it is -1, since claiming a
  // task early would leave other threads idle.
  template <class Body>
  void ForEachWithLookahead(const Body& body) {
    for (int64_t task, next_task = -1;
         (task = next_task) >= 0 || TryPop(task);) {
      if (task_count_ - next_index_ < 2 * thread_count_ - 1 ||
          !TryPop(next_task))
        next_task = -1;
      body(task, next_task);
    }
  }

 private:
  const int64_t task_count_, thread_count_;
  std::atomic<int64_t> next_index_{0};
};

class ThreadPool {
 public:
  using Scheduler = std::function<void(std::function<void()>)>;

  ThreadPool(int64_t thread_count, Scheduler scheduler)
      : thread_count_(thread_count), scheduler_(std::move(scheduler)) {}

  // The number of threads to use for a loop. `work` estimates the number of
  // values that the loop reads, writes or multiplies.
  int64_t GetThreadCount(double work) const;

  // Runs `worker` on the calling thread and on pool threads until the queue is
  // empty. It never waits for a pool thread that has not started, so calling it
  // from a pool thread cannot deadlock.
  void RunWorkers(int64_t task_count, double work,
                  const std::function<void(TaskQueue&)>& worker) const;

  template <class Body>
  void ParallelFor(int64_t task_count, double work, const Body& body) const {
    RunWorkers(task_count, work, [&](TaskQueue& tasks) {
      for (int64_t task; tasks.TryPop(task);) body(task);
    });
  }

 private:
  int64_t thread_count_;
  Scheduler scheduler_;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_COMMON_CPU_THREAD_POOL_H_
