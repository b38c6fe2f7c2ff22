#include "cc/kernels/common/cpu/thread_pool.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>

#include "hwy/cache_control.h"

namespace vision_ops::cpu {
namespace {

// Roughly the work that one thread does in the time it takes to wake another.
constexpr double kMinWorkPerThread = 1e5;
// A pool thread usually finishes its last task sooner than a blocked caller
// would wake, so the caller spins first.
constexpr std::chrono::microseconds kSpinTimeout{200};

// Shared state of one loop. It outlives RunWorkers, since a pool thread may
// start after all tasks are done.
class ParallelLoop {
 public:
  ParallelLoop(int64_t task_count, int64_t thread_count,
               const std::function<void(TaskQueue&)>& worker)
      : tasks_(task_count, thread_count), worker_(worker) {
    std::fegetenv(&environment_);
  }

  void RunOnPoolThread() {
    {
      std::lock_guard lock(mutex_);
      if (closed_) return;
      ++active_pool_threads_;
    }
    // Results must not depend on which threads flush denormals.
    const ScopedFloatEnvironment environment(&environment_);
    RunWorker();
    std::lock_guard lock(mutex_);
    if (--active_pool_threads_ == 0) all_finished_.notify_one();
  }

  void RunOnCallingThread() {
    RunWorker();
    const auto deadline = std::chrono::steady_clock::now() + kSpinTimeout;
    while (active_pool_threads_ > 0 &&
           std::chrono::steady_clock::now() < deadline) {
    }
    std::unique_lock lock(mutex_);
    closed_ = true;
    all_finished_.wait(lock, [&] { return active_pool_threads_ == 0; });
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void RunWorker() {
    try {
      worker_(tasks_);
      hwy::FlushStream();
    } catch (...) {
      tasks_.Cancel();
      std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
  }

  TaskQueue tasks_;
  const std::function<void(TaskQueue&)>& worker_;
  std::fenv_t environment_;
  std::mutex mutex_;
  std::condition_variable all_finished_;
  std::atomic<int> active_pool_threads_{0};
  bool closed_ = false;
  std::exception_ptr error_;
};

}  // namespace

int64_t ThreadPool::GetThreadCount(double work) const {
  return std::max(1.0,
                  std::min<double>(work / kMinWorkPerThread, thread_count_));
}

void ThreadPool::RunWorkers(
    int64_t task_count, double work,
    const std::function<void(TaskQueue&)>& worker) const {
  const int64_t pool_threads = std::min(task_count, GetThreadCount(work)) - 1;
  if (pool_threads <= 0) {
    TaskQueue tasks(task_count, 1);
    worker(tasks);
    return hwy::FlushStream();
  }
  const auto loop =
      std::make_shared<ParallelLoop>(task_count, pool_threads + 1, worker);
  for (int64_t i = 0; i < pool_threads; ++i)
    scheduler_([loop] { loop->RunOnPoolThread(); });
  loop->RunOnCallingThread();
}

}  // namespace vision_ops::cpu
