#include "server/http/thread.h"

#include "server/api_error.h"

namespace sluice::server {

Thread::Thread(uint64_t stack_bytes, std::function<void()> work) : work_(std::move(work)) {
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  const int error = pthread_create(&handle_, &attributes, run, &work_);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    fail_request(Fault::unavailable, "The server cannot start a thread: {}. Try again, or raise its limit (ulimit -u).",
                 describe_errno(error));
  }
}

Thread::~Thread() { pthread_join(handle_, nullptr); }

}  // namespace sluice::server
