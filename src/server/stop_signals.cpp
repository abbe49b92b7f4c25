#include "server/stop_signals.h"

#include <semaphore.h>

#include <cerrno>
#include <csignal>
#include <ctime>

namespace sluice::server {
namespace {

// A handler can reach nothing but a global, and may post a semaphore.
sem_t arrivals;

void handle_with(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

}  // namespace

StopSignals::StopSignals() {
  sem_init(&arrivals, 0, 0);
  handle_with([](int) { wake(); });
}

void StopSignals::wait(std::optional<int> limit_s) {
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += limit_s.value_or(0);
  while ((limit_s ? sem_timedwait(&arrivals, &deadline) : sem_wait(&arrivals)) != 0 && errno == EINTR) {
  }
}

void StopSignals::wake() { sem_post(&arrivals); }

void StopSignals::release() { handle_with(SIG_DFL); }

}  // namespace sluice::server
