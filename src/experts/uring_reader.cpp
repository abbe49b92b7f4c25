// Reads through io_uring: callers submit, and one thread sleeps on the completions.
#include <liburing.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "experts/reader.h"

namespace sluice {
namespace {

bool ring_can_read() {
  io_uring_probe* probe = io_uring_get_probe();
  const bool supported = probe != nullptr && io_uring_opcode_supported(probe, IORING_OP_READ) != 0;
  io_uring_free_probe(probe);
  return supported;
}

class UringReader final : public Reader {
 public:
  ~UringReader() override {
    if (reaper_.joinable()) {
      enqueue([](io_uring_sqe* entry) { io_uring_prep_nop(entry); }, nullptr);
      reaper_.join();
      io_uring_queue_exit(&ring_);
    }
  }

  // Buffers are not registered with the ring: that counts against the limit on locked memory, often 8 MiB.
  bool start(std::vector<File>& files) {
    if (!ring_can_read() || io_uring_queue_init(2 * read_queue_depth, &ring_, 0) != 0) {
      return false;
    }
    files_ = std::move(files);
    reaper_ = std::thread([this] { reap(); });
    return true;
  }

  void submit(Read& read) override {
    enqueue(
        [&](io_uring_sqe* entry) {
          io_uring_prep_read(entry, files_[read.file].descriptor(), read.to.data(), read.to.size(), read.offset);
        },
        &read);
  }

 private:
  template <class Prepare>
  void enqueue(const Prepare& prepare, Read* read) {
    const std::scoped_lock lock(submitting_);
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    prepare(entry);
    io_uring_sqe_set_data(entry, read);
    submitted_.fetch_add(1, std::memory_order_release);
    // With a ring that never fills, a refusal is a signal or a passing lack of kernel memory.
    while (io_uring_submit(&ring_) < 0) {
      std::this_thread::yield();
    }
  }

  void reap() {
    for (;;) {
      io_uring_cqe* completion = nullptr;
      if (io_uring_wait_cqe(&ring_, &completion) != 0) {
        continue;
      }
      submitted_.load(std::memory_order_acquire);
      auto* read = static_cast<Read*>(io_uring_cqe_get_data(completion));
      const int result = completion->res;
      io_uring_cqe_seen(&ring_, completion);
      if (read == nullptr) {
        return;
      }
      read->finish(result);
    }
  }

  io_uring ring_{};
  std::vector<File> files_;
  std::mutex submitting_;
  std::atomic<uint64_t> submitted_{0};  // orders a Read's fields between threads in terms that C++ can see
  std::thread reaper_;
};

}  // namespace

std::unique_ptr<Reader> open_uring_reader(std::vector<File>& files) {
  auto reader = std::make_unique<UringReader>();
  return reader->start(files) ? std::move(reader) : nullptr;
}

}  // namespace sluice
