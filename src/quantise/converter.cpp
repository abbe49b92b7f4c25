#include "quantise/converter.h"

#include <algorithm>

#include "base/error.h"
#include "base/sizes.h"
#include "format/dequantise.h"
#include "format/diagnosis.h"
#include "quantise/encode.h"

namespace sluice {
namespace {

// A few milliseconds of work, and a read that is large enough for a disk.
constexpr uint64_t piece_weights = 256 * kib;
// Between reports of progress. Enough that threads seldom wait for the last piece.
constexpr uint64_t pieces_per_thread = 32;
// A container's memory limit counts the page cache too.
constexpr uint64_t release_interval_bytes = 32 * mib;

uint64_t piece_rows(const SourceTensor& tensor) {
  return std::max<uint64_t>(1, piece_weights / std::max<uint64_t>(1, tensor.columns()));
}

// Frees the old buffer first and takes no more than is asked, where `resize` might hold three times as much.
template <class Element>
std::span<Element> room_in(std::vector<Element>& buffer, size_t size) {
  if (buffer.size() < size) {
    buffer = std::vector<Element>();
    buffer.resize(size);
  }
  return {buffer.data(), size};
}

}  // namespace

struct Converter::Job {
  const SourceTensor& tensor;
  RowReader read;
  const Encoding& encoding;
  uint64_t offset;
};

uint64_t Converter::thread_bytes(const SourceTensor& tensor) {
  return 3 * sizeof(float) * piece_rows(tensor) * tensor.columns();
}

Converter::Converter(int threads, OutputFile& output, ProgressBar& progress)
    : pool_(threads), workers_(threads), output_(output), progress_(progress) {}

void Converter::convert(const SourceTensor& tensor, const Encoding& encoding, uint64_t offset) {
  const Job job{tensor, tensor.open(), encoding, offset};
  const uint64_t batch_rows = piece_rows(tensor) * pieces_per_thread * pool_.threads();
  for (uint64_t first_row = 0; first_row < tensor.rows(); first_row += batch_rows) {
    const uint64_t rows = std::min(batch_rows, tensor.rows() - first_row);
    convert_rows(job, first_row, rows);
    progress_.advance(rows * tensor.row_bytes(encoding));
    cached_bytes_ += rows * tensor.row_bytes(encoding);
    if (cached_bytes_ >= release_interval_bytes) {
      output_.release_pages();
      cached_bytes_ = 0;
    }
  }
}

void Converter::convert_rows(const Job& job, uint64_t first_row, uint64_t rows) {
  const uint64_t most_rows = piece_rows(job.tensor);
  pool_.for_each(static_cast<int>(ceil_div(rows, most_rows)), [&](int piece, int thread) {
    const uint64_t skipped = piece * most_rows;
    try {
      convert_piece(job, first_row + skipped, std::min(most_rows, rows - skipped), workers_[thread]);
    } catch (...) {
      workers_[thread].failure = std::current_exception();
    }
  });
  for (const Worker& worker : workers_) {
    if (worker.failure) {
      std::rethrow_exception(worker.failure);
    }
  }
}

void Converter::convert_piece(const Job& job, uint64_t first_row, uint64_t rows, Worker& worker) {
  const SourceTensor& tensor = job.tensor;
  std::span<std::byte> bytes = room_in(worker.stored, rows * tensor.row_bytes(tensor.encoding));
  job.read(first_row, bytes);
  if (job.encoding.name != tensor.encoding.name) {
    const TensorType type = *tensor_type_of(job.encoding);
    const std::span<float> floats = room_in(worker.floats, rows * tensor.columns());
    dequantise(*tensor_type_of(tensor.encoding), bytes.data(), floats);
    if (type != TensorType::f32 && !is_encodable(floats)) {
      fail("{} holds a weight that is NaN or beyond 65,504 in size. The model is damaged: download it again.",
           printable(tensor.name));
    }
    if (type == TensorType::q4_0) {
      recast_int4(bytes);
    } else {
      bytes = room_in(worker.encoded, rows * tensor.row_bytes(job.encoding));
      encode(type, floats, bytes.data());
    }
  }
  output_.write(job.offset + first_row * tensor.row_bytes(job.encoding), bytes);
}

}  // namespace sluice
