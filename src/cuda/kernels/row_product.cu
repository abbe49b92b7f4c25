// Projections of a single row of input.
#include "cuda/kernels/row_turns.cuh"

namespace sluice::cuda {
namespace {

struct RowJob {
  Division division;
  Input input;
  Products products;
};

template <class Format>
__device__ __forceinline__ void project_strip(const Stamp& stamp, const RowJob& job, const Product& product,
                                              int strip_index) {
  const Floats norm_weights = read_norm_weights(job.input, own_column(warp_index()));
  WarpTurns<Format, 1> turns(job.division, product.matrix, strip_index, {product.matrix.data});
  if (blockIdx.x + warp_index() == 0) {
    prefetch_norm(job.input.norm);
  }
  const int row = strip_index * strip_rows + threadIdx.x;
  const bool owns_row = threadIdx.x < turns.rows();
  const float bias = owns_row && product.bias != nullptr ? product.bias[row] : 0;
  await_previous(stamp);
  let_next_start();

  const EarlyInput early(job.input, 0, warp_index(), job.division);
  const float before = owns_row && product.accumulate ? product.out[row] : 0;
  turns.multiply(job.input, 0, early, norm_weights);
  __syncthreads();
  if (warp_index() == 0) {
    const float sum = sum_over_warps(job.division, [](const WarpMemory& memory, int i) { return memory.sums[0][i]; });
    const float factor = block_norm_factor(job.division, job.input.norm);
    if (owns_row) {
      product.out[row] = before + product.scale * (sum * factor + bias);
    }
  }
}

// Blocks: the strips of all the products, whose types may differ.
__global__ __launch_bounds__(most_warps* warp_lanes, 1) void project_row(Stamp stamp,
                                                                         const __grid_constant__ RowJob job) {
  int strip_index = blockIdx.x;
  const Product& product = find_product(job.products, strip_rows, strip_index);
  with_format(product.matrix.type,
              [&]<class Format>(Format) { project_strip<Format>(stamp, job, product, strip_index); });
}

}  // namespace

void launch_row_products(Launcher& launcher, const Products& products, const Input& row) {
  Load load{products.blocks(strip_rows), 1, row.values.width, 0,
            products.count > 1 ? most_warps : usual_resident_warps};
  for (const Product& product : products.all()) {
    load.turn_bytes = std::max(load.turn_bytes, ring_round_bytes(product.matrix));
  }
  const Division division = divide(launcher, load);
  launcher.launch(project_row, shape_of(dim3(load.blocks), division), RowJob{division, row, products});
}

}  // namespace sluice::cuda
