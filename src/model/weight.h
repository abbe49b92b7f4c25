// How blocks name their weights before anything has been read.
#pragma once

#include <vector>

#include "format/checkpoint.h"

namespace sluice {

// An index into Model::weights. The default one stands for a weight that this model does not have.
struct Weight {
  int index = -1;
  explicit operator bool() const { return index >= 0; }
};

struct WeightSource {
  StoredMatrix stored;
  bool as_floats = false;       // a vector, which operations take as float32 however it is stored
  std::vector<float> computed;  // in place of stored values

  MatrixShape placed_shape() const {
    return as_floats ? MatrixShape{TensorType::f32, stored.shape.rows, stored.shape.columns} : stored.shape;
  }
};

struct RmsNorm {
  Weight weight;
  float epsilon = 0;
};

struct Linear {
  Weight matrix;
  Weight bias;
};

}  // namespace sluice
