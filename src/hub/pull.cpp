#include "hub/pull.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/log.h"
#include "base/sizes.h"
#include "hub/cache_remedies.h"
#include "hub/remote_repository.h"

namespace sluice::hub {
namespace {

[[noreturn]] void fail_to_select(const ModelName& name, const Listing& files) {
  const std::vector<Variant> variants = find_variants(files);
  if (upper_case(name.tag) == onnx_tag) {
    fail("{} has no float32 ONNX file, such as onnx/model.onnx. Choose a repository that has.", name.repository);
  }
  if (std::ranges::all_of(variants, &Variant::is_onnx)) {
    fail("{} holds neither a GGUF nor model.safetensors with config.json. Choose a repository that does.",
         name.repository);
  }
  fail("{0} has no single model tagged {1}. It has {2}. Name one as {0}{3}.", name.repository,
       name.tag.empty() ? default_tag : name.tag, describe_tags(variants), variants.back().tag.empty() ? "" : ":TAG");
}

// One pull of one revision.
class Pull {
 public:
  Pull(const Settings& settings, const std::string& repository)
      : remote_(settings, repository), cached_(settings.cache, repository), revision_(remote_.newest_revision()) {}

  Pulled run(const Request& request) {
    const std::optional<Variant> selected = select_variant(request, revision_.files);
    if (!selected) {
      fail_to_select(request.name, revision_.files);
    }
    const ModelName name{request.name.repository, selected->tag};
    if (const RepositoryFile* index = find_file(selected->files, shard_index_name)) {
      fetch_blobs(name, {*index}, "the list of shards of " + name.text());
    }
    const Variant variant = cached_.with_shards(revision_.commit, *selected, revision_.files);
    if (variant.lacks_parts) {
      fail("{} lacks some parts of its weights. Its upload may be unfinished: try again later.", name.text());
    }
    fetch_blobs(name, variant.files, name.text());
    make_current(variant.files);
    return {inspect(cached_, name.repository, revision_.commit, variant), downloaded_bytes_};
  }

 private:
  void fetch_blobs(const ModelName& name, Listing files, const std::string& description) {
    std::erase_if(files, [this](const RepositoryFile& file) { return cached_.find_content(revision_.commit, file); });
    if (files.empty()) {
      return;
    }
    std::vector<uint64_t> held_bytes;
    uint64_t all_held_bytes = 0;
    for (const RepositoryFile& file : files) {
      all_held_bytes += held_bytes.emplace_back(cached_.held_bytes(revision_.commit, file));
    }
    const uint64_t needed_bytes = total_bytes(files) - all_held_bytes;
    require_room(cached_.blob(""), name.text(), needed_bytes, cache_remedies);
    cached_.begin_snapshot(revision_.commit, revision_.files);
    note("downloading {} ({}{})", description, format_size(needed_bytes), all_held_bytes > 0 ? " more" : "");
    ProgressBar progress(total_bytes(files), all_held_bytes);
    for (size_t at = 0; at < files.size(); ++at) {
      fetch_blob(files[at], held_bytes[at], progress);
    }
    downloaded_bytes_ += progress.new_bytes();
  }

  // `counted_bytes` of the file are in `progress` already.
  void fetch_blob(const RepositoryFile& file, uint64_t counted_bytes, ProgressBar& progress) {
    OutputFile lock(cached_.lock_file(file.checksum()), cache_remedies);
    if (!lock.try_lock()) {
      progress.erase_bar();
      note("waiting for another process, which is downloading {}", file.path);
      lock.lock();
    }
    progress.correct(counted_bytes, cached_.held_bytes(revision_.commit, file));
    if (cached_.find_content(revision_.commit, file)) {
      return;
    }
    PartialBlob blob(cached_.partial_blob(file.checksum()), file);
    // A second try, since the fault may lie in what an earlier run left.
    for (int tries = 0; tries < 2; ++tries) {
      remote_.download(revision_.commit, file, blob, progress);
      if (blob.publish(cached_.blob(file.checksum()))) {
        return;
      }
      progress.correct(file.bytes, 0);
      progress.erase_bar();
      note("{} does not match its checksum, and was discarded", file.path);
    }
    fail("{} arrived damaged twice. Check HF_ENDPOINT and any proxy, then run the command again.", file.path);
  }

  void make_current(const Listing& files) {
    cached_.begin_snapshot(revision_.commit, revision_.files);
    for (const RepositoryFile& file : files) {
      cached_.add_to_snapshot(revision_.commit, file);
    }
    // The repository's other models stay usable, as far as the new revision left their files alone.
    const std::string previous = cached_.main_commit();
    for (const RepositoryFile& file : revision_.files) {
      if (!previous.empty() && cached_.is_in_snapshot(previous, file) && cached_.find_content(revision_.commit, file)) {
        cached_.add_to_snapshot(revision_.commit, file);
      }
    }
    cached_.set_main_commit(revision_.commit);
  }

  RemoteRepository remote_;
  CachedRepository cached_;
  Revision revision_;
  uint64_t downloaded_bytes_ = 0;
};

}  // namespace

Pulled pull_model(const Settings& settings, const Request& request) {
  if (!settings.offline) {
    return Pull(settings, request.name.repository).run(request);
  }
  if (std::optional<CachedModel> model = find_cached(settings.cache, request)) {
    return {*std::move(model)};
  }
  fail<Unavailable>("{} is not wholly in the cache {}, and HF_HUB_OFFLINE is set. Unset it to download the model.",
                    request.name.text(), settings.cache.string());
}

CachedModel find_or_pull_model(const Settings& settings, const Request& request) {
  if (std::optional<CachedModel> model = find_cached(settings.cache, request)) {
    return *std::move(model);
  }
  try {
    return pull_model(settings, request).model;
  } catch (const Unavailable&) {
    std::optional<CachedModel> model = find_substitute(settings.cache, request);
    if (!model) {
      throw;
    }
    note("the hub is not available, so the cached {} is used as it is", model->path.string());
    return *std::move(model);
  }
}

}  // namespace sluice::hub
