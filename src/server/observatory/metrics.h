// Totals since the start and the present load, in Prometheus's text format.
#pragma once

#include <memory>
#include <string>

#include "engine/job.h"
#include "engine/memory_use.h"

namespace sluice::server {

class Metrics final : public Witness {
 public:
  static constexpr const char* content_type = "text/plain; version=0.0.4; charset=utf-8";

  Metrics();
  ~Metrics() override;

  void on_step(const StepReport& step) override;
  void on_turn_end(const TurnState& turn, FinishReason reason) override;
  void on_occupancy(const Occupancy& occupancy) override;

  // On any thread.
  std::string scrape(const MemoryUse& memory);

 private:
  class Series;
  std::unique_ptr<Series> series_;
};

}  // namespace sluice::server
