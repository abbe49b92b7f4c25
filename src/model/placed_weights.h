// Reads weights from their files into a back end.
#pragma once

#include <vector>

#include "backend/backend.h"
#include "model/weight.h"

namespace sluice {

std::vector<float> read_floats(const Checkpoint& checkpoint, const StoredMatrix& stored);

Matrix place(Backend& backend, const Checkpoint& checkpoint, const StoredMatrix& stored);
Matrix place(Backend& backend, const Checkpoint& checkpoint, const WeightSource& source);

}  // namespace sluice
