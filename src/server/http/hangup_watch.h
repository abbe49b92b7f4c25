// Notices at once when a client hangs up, while its connection's thread is waiting for something else.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "server/http/descriptor.h"

namespace sluice::server {

class HangupWatch {
 public:
  // While it lives, `hear` may be called once, on the watch's thread. A socket has one at a time.
  class Entry {
   public:
    Entry(HangupWatch& watch, int socket, std::function<void()> hear);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

   private:
    HangupWatch& watch_;
    int socket_;
    uint64_t id_;
  };

  HangupWatch();
  ~HangupWatch();

 private:
  void run();

  Descriptor poller_;
  Flag stopping_;
  std::mutex mutex_;  // held while a hearer runs
  // By id, since a socket's number may be another's by the time that its event is read.
  std::map<uint64_t, std::function<void()>> hearers_;
  uint64_t last_id_ = 0;
  std::thread thread_;
};

}  // namespace sluice::server
