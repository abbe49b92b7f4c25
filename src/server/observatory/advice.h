// What another --memory would do to decode speed: the budgets worth showing, and a sentence on them.
#pragma once

#include <string>
#include <vector>

#include "experts/catalogue.h"
#include "server/observatory/speed_curve.h"

namespace sluice::server {

struct Division {
  uint64_t budget_bytes = 0;
  uint64_t minimum_bytes = 0;  // the least budget that would be accepted
  uint64_t room_bytes = 0;     // what the budget leaves for experts in decode, even if they need less
};

struct Advice {
  struct Point {
    uint64_t memory_bytes = 0;
    CurvePoint forecast;
  };

  uint64_t memory_bytes = 0;
  int tokens = 0;
  std::string text;
  std::vector<Point> points;  // ascending

  Json to_json() const;
};

Advice advise(const ExpertCatalogue& catalogue, const DecodeSteps& steps, const Division& division,
              double disk_bytes_per_s);
// For experts that all lie on a GPU.
Advice advise_placed(const DecodeSteps& steps, uint64_t budget_bytes);

}  // namespace sluice::server
