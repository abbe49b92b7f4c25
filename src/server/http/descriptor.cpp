#include "server/http/descriptor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"

namespace sluice::server {

Descriptor::~Descriptor() {
  if (number_ >= 0) {
    close(number_);
  }
}

Flag::Flag() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (number() < 0) {
    fail("cannot make an event: {}. Raise the limit on open files (ulimit -n).", describe_errno(errno));
  }
}

void Flag::raise() { eventfd_write(number(), 1); }

void Flag::lower() {
  eventfd_t count = 0;
  eventfd_read(number(), &count);
}

bool Flag::is_raised() const {
  pollfd event{.fd = number(), .events = POLLIN};
  return poll(&event, 1, 0) > 0;
}

}  // namespace sluice::server
