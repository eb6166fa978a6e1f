// The threads of team.h. They meet only through atomic counters, and wait by yielding.
#include "core/team.h"

#include <memory>
#include <thread>

namespace jflt {

void Team::run(int jobs, const Helpers& helpers, const std::function<void(Team&)>& work) {
  const auto team = std::make_shared<Team>(jobs);  // A late helper still needs to find it done.
  for (int helper = 0; helper < helpers.count && helper < jobs - 1; ++helper) {
    helpers.start([team, &work] {
      ++team->working_;
      if (team->taken_ < team->jobs_) team->join(work);
      --team->working_;
    });
  }
  team->join(work);
  while (team->working_ > 0) std::this_thread::yield();
  if (team->has_failed_) std::rethrow_exception(team->failure_);
}

std::optional<int> Team::take_job() {
  const int job = taken_++;
  return job < jobs_ ? std::optional(job) : std::nullopt;
}

void Team::in_turn(int job, const std::function<void()>& finish) {
  // The wait is a part of one job, which is too short to sleep for.
  while (finished_ < job && !has_failed_) std::this_thread::yield();
  if (has_failed_) return;
  finish();
  ++finished_;
}

void Team::join(const std::function<void(Team&)>& work) {
  try {
    work(*this);
  } catch (...) {
    taken_ = jobs_;
    if (!has_failed_.exchange(true)) failure_ = std::current_exception();
  }
}

}  // namespace jflt
