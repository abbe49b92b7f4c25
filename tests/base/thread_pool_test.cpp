#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <random>

#include <gtest/gtest.h>

namespace sluice {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceWithAnyNumberOfThreads) {
  std::mt19937 random(3);
  for (const int threads : {1, 2, 3, 17}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 400; ++loop) {
      std::vector<int> runs(random() % 70);
      std::vector<int> by_thread(threads);
      pool.for_each(static_cast<int>(runs.size()), [&](int task, int thread) {
        ++runs[task];
        ++by_thread.at(thread);
      });
      ASSERT_EQ(std::ranges::count(runs, 1), runs.size());
    }
  }
}

TEST(ThreadPool, SleepingThreadsWakeForWork) {
  ThreadPool pool(2);
  std::atomic<bool> helped = false;
  while (!helped) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    pool.for_each(2, [&](int /*task*/, int thread) {
      helped = helped || thread == 1;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    });
  }
  EXPECT_TRUE(helped);
}

}  // namespace
}  // namespace sluice
