// Many streams, merged into batches as if they were one. A worker fills those, and so takes most of
// the merging off the one thread that analyses.
#pragma once

#include "analysis/stream/batch.hpp"
#include "base/interleaver.hpp"

namespace kvmscope {

class Bundle {
 public:
  Bundle(std::span<const std::unique_ptr<RecordStream>> streams, const Batch::Options& options)
      : streams_(streams), options_(options), batches_(streams.size()) {}

  void fill(Batch& merged);

 private:
  std::span<const std::unique_ptr<RecordStream>> streams_;
  Batch::Options options_;
  std::vector<Batch> batches_;
  Interleaver<Event> order_;
  bool has_begun_ = false;
};

}  // namespace kvmscope
