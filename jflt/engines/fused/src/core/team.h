// Shares numbered jobs between the calling thread and its helpers. A job is one pack of a batch, so
// a member that has several cores can use them all. No result depends on the number of threads.
#pragma once

#include <atomic>
#include <exception>
#include <optional>

#include "kernel.h"

namespace jflt {

// The state that the threads of one call share: which jobs are taken, and which are finished.
class Team {
 public:
  // Calls `work` on this thread and on helpers, each of which takes jobs until none is left.
  // It waits only for helpers that have begun, and throws what any of them threw.
  static void run(int jobs, const Helpers& helpers, const std::function<void(Team&)>& work);

  explicit Team(int jobs) : jobs_(jobs) {}

  // Gives the number of a job that no thread has taken, or nothing if there is none left.
  std::optional<int> take_job();

  // Calls `finish` once the jobs before have finished, so that sums always have the same order.
  void in_turn(int job, const std::function<void()>& finish);

 private:
  // Calls `work` on this thread. If that throws, it keeps the error and cancels the other jobs.
  void join(const std::function<void(Team&)>& work);

  const int jobs_;
  std::atomic<int> taken_ = 0, finished_ = 0, working_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace jflt
