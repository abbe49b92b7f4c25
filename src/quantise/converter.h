// Reads, encodes and writes tensors, a small piece on each thread, so that no tensor's size bears on memory.
#pragma once

#include <exception>
#include <vector>

#include "base/output_file.h"
#include "base/progress_bar.h"
#include "base/thread_pool.h"
#include "quantise/source.h"

namespace sluice {

class Converter {
 public:
  // The most that one thread holds for this tensor.
  static uint64_t thread_bytes(const SourceTensor& tensor);

  Converter(int threads, OutputFile& output, ProgressBar& progress);

  // `offset` is where the tensor starts in the output.
  void convert(const SourceTensor& tensor, const Encoding& encoding, uint64_t offset);

 private:
  struct Job;
  struct Worker {
    std::vector<std::byte> stored;
    std::vector<float> floats;
    std::vector<std::byte> encoded;
    std::exception_ptr failure;
  };

  void convert_rows(const Job& job, uint64_t first_row, uint64_t rows);
  void convert_piece(const Job& job, uint64_t first_row, uint64_t rows, Worker& worker);

  ThreadPool pool_;
  std::vector<Worker> workers_;  // [thread]
  OutputFile& output_;
  ProgressBar& progress_;
  uint64_t cached_bytes_ = 0;  // written since the output's pages were last released
};

}  // namespace sluice
