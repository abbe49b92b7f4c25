// File descriptors that close themselves.
#pragma once

#include <utility>

namespace sluice::server {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor();

  // Negative where the call that made it failed.
  int number() const { return number_; }

 private:
  int number_;
};

// A flag that poll(2) can wait for: it is readable while it is raised.
class Flag {
 public:
  Flag();

  int number() const { return event_.number(); }
  void raise();
  void lower();
  bool is_raised() const;

 private:
  Descriptor event_;
};

}  // namespace sluice::server
