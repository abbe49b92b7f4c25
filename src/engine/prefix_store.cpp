#include "engine/prefix_store.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/pages.h"
#include "engine/store/writer.h"

namespace sluice {
namespace {

using store::block_bytes;
using store::entry_bytes;
using store::EntryName;
using store::Index;

// A page that parts from a prompt midway is known only by its header, and each header costs a read.
constexpr size_t compared_siblings = 8;
constexpr size_t remembered_headers = 256;
constexpr uint64_t bytes_per_header = 384;

}  // namespace

class PrefixStore::Parts {
 public:
  explicit Parts(const PrefixStoreOptions& options)
      : model(options.model),
        snapshots(model.then({&store::snapshot_version, 1})),
        page_bytes(options.page_bytes),
        folder(options.folder, model),
        buffer(entry_bytes(page_bytes)),
        writer(folder, entry_bytes(page_bytes), options.limit_bytes) {}

  EntryName entry_of(const SnapshotName& name) const { return {snapshots, name.parent, name.key}; }

  // The stored pages whose tokens are a start of these, or all of them, longest first. Their names tell, unread.
  std::vector<StoredPage> starts_of(const PrefixKey& parent, std::span<const int32_t> tokens) const {
    std::vector<StoredPage> starts;
    for (size_t count = tokens.size(); count > 0; --count) {
      const PrefixKey key = parent.then(tokens.first(count));
      if (writer.ask([&](const Index& index) { return index.contains({model, parent, key}); })) {
        starts.push_back({parent, key, static_cast<int>(count)});
      }
    }
    return starts;
  }

  // Empty where the header is damaged.
  std::span<const int32_t> tokens_of(const EntryName& name) {
    if (const auto known = headers.find(name.key); known != headers.end()) {
      return known->second;
    }
    const std::span<const std::byte> block = read(name, block_bytes);
    if (const auto tokens = store::read_tokens(block, name, page_bytes)) {
      return remember(name.key, *tokens);
    }
    drop(name);
    return {};
  }

  std::span<const int32_t> remember(const PrefixKey& key, std::span<const int32_t> tokens) {
    if (headers.size() >= remembered_headers) {
      headers.clear();
    }
    return headers[key] = {tokens.begin(), tokens.end()};
  }

  // The first `bytes` of an entry, or none.
  std::span<const std::byte> read(const EntryName& name, uint64_t bytes) {
    writer.wait_until_written(name);
    read_error = folder.read(name, entry_bytes(page_bytes), {buffer.data(), bytes});
    return {buffer.data(), read_error == 0 ? bytes : 0};
  }

  // After a read that was of no use.
  void drop(const EntryName& name) {
    writer.remove(name);
    if (read_error == ENOENT) {
      // The user or another server removed it, and most likely those after it, which `save` would take for stored.
      writer.catch_up();
      return;
    }
    doubted.insert(name.key);
    if (!std::exchange(has_noted_damage, true)) {
      note("a page in {} is damaged or of another format, so it is computed again. If that recurs, check the disk.",
           folder.path().string());
    }
  }

  const PrefixKey model;
  const PrefixKey snapshots;  // stands for the model in their names, so that none is taken for a page
  const uint64_t page_bytes;
  const store::Folder folder;
  const Pages buffer;
  store::Writer writer;
  std::map<PrefixKey, std::vector<int32_t>> headers;  // never stale, since a key is a hash of its tokens
  std::set<PrefixKey> doubted;                        // for each damaged chain, the last page that has been replaced
  int read_error = 0;
  bool has_noted_damage = false;
};

uint64_t PrefixStore::memory_bytes(uint64_t page_bytes, uint64_t limit_bytes) {
  return entry_bytes(page_bytes) + remembered_headers * bytes_per_header +
         store::Writer::memory_bytes(entry_bytes(page_bytes), limit_bytes);
}

PrefixStore::PrefixStore(const PrefixStoreOptions& options) : parts_(std::make_unique<Parts>(options)) {}

PrefixStore::~PrefixStore() = default;

std::optional<StoredPage> PrefixStore::find(const PrefixKey& parent, std::span<const int32_t> tokens) {
  const std::vector<EntryName> siblings = parts_->writer.ask(
      [&](const Index& index) { return index.latest_after(parts_->model, parent, compared_siblings); });
  if (siblings.empty()) {
    return std::nullopt;
  }
  const std::vector<StoredPage> starts = parts_->starts_of(parent, tokens);
  StoredPage best = starts.empty() ? StoredPage{} : starts.front();
  for (const EntryName& sibling : siblings) {
    if (best.matching_tokens == std::ssize(tokens)) {
      break;
    }
    const auto matching = std::ranges::mismatch(tokens, parts_->tokens_of(sibling)).in1 - tokens.begin();
    if (matching > best.matching_tokens) {
      best = {parent, sibling.key, static_cast<int>(matching)};
    }
  }
  return best.matching_tokens > 0 ? std::optional(best) : std::nullopt;
}

bool PrefixStore::load(const StoredPage& page, FunctionRef<void(std::span<const std::byte>)> take) {
  const EntryName name{parts_->model, page.parent, page.key};
  const std::span<const std::byte> entry = parts_->read(name, entry_bytes(parts_->page_bytes));
  if (!store::is_sound(entry, name, parts_->page_bytes)) {
    parts_->drop(name);
    return false;
  }
  take(entry.subspan(block_bytes, parts_->page_bytes));
  return true;
}

bool PrefixStore::is_ready() const { return parts_->writer.has_buffer(); }

void PrefixStore::save(const PrefixKey& parent, std::span<const int32_t> tokens,
                       FunctionRef<void(std::span<std::byte>)> fill) {
  const EntryName name{parts_->model, parent, parent.then(tokens)};
  // Damage seldom stops at one page. Those after it were computed again unread, and would each cost another prompt.
  if (parts_->doubted.erase(parent) > 0) {
    parts_->doubted.insert(name.key);
    parts_->writer.remove(name);
  }
  if (tokens.empty() || !parts_->writer.wants(name)) {
    return;
  }
  std::vector<EntryName> replaced;
  for (const StoredPage& start : parts_->starts_of(parent, tokens.first(tokens.size() - 1))) {
    replaced.push_back({name.model, parent, start.key});
  }
  parts_->writer.add(name, replaced, [&](std::span<std::byte> entry) {
    store::write_header(entry, name, parts_->page_bytes, tokens);
    fill(entry.subspan(block_bytes, parts_->page_bytes));
  });
  parts_->remember(name.key, tokens);
}

void PrefixStore::touch(std::span<const PrefixKey> keys) {
  std::vector<EntryName> chain;
  chain.reserve(keys.size());
  for (const PrefixKey& key : keys) {
    chain.push_back({parts_->model, chain.empty() ? PrefixKey{} : chain.back().key, key});
  }
  parts_->writer.use(chain);
}

void PrefixStore::save_snapshot(const PrefixKey& parent, std::span<const int32_t> tail, uint64_t bytes,
                                std::span<std::byte> entry) {
  const EntryName name = parts_->entry_of({parent, parent.then(tail)});
  entry = entry.first(entry_bytes(bytes));
  store::write_header(entry, name, bytes, tail);
  parts_->writer.add_in_place(name, entry);
}

void PrefixStore::wait_for_snapshot(const SnapshotName& name) const {
  parts_->writer.wait_until_written(parts_->entry_of(name));
}

bool PrefixStore::has_snapshots_after(const PrefixKey& parent) const {
  return parts_->writer.ask([&](const Index& index) { return index.is_followed(parts_->snapshots, parent); });
}

std::optional<StoredSnapshot> PrefixStore::find_snapshot(const SnapshotName& name) const {
  const auto used_ns = parts_->writer.ask([&](const Index& index) { return index.used_ns(parts_->entry_of(name)); });
  return used_ns ? std::optional(StoredSnapshot{.is_spare = used_ns == 0}) : std::nullopt;
}

bool PrefixStore::load_snapshot(const SnapshotName& name, uint64_t bytes, std::span<std::byte> entry) {
  const EntryName stored = parts_->entry_of(name);
  entry = entry.first(entry_bytes(bytes));
  parts_->read_error = parts_->folder.read(stored, entry.size(), entry);
  if (parts_->read_error != 0 || !store::is_sound(entry, stored, bytes)) {
    parts_->drop(stored);
    return false;
  }
  return true;
}

void PrefixStore::touch_snapshot(const SnapshotName& name) {
  const EntryName stored = parts_->entry_of(name);
  parts_->writer.use({&stored, 1});
}

void PrefixStore::spare_snapshot(const SnapshotName& name) { parts_->writer.demote(parts_->entry_of(name)); }

void PrefixStore::remove_snapshot(const SnapshotName& name) { parts_->writer.remove(parts_->entry_of(name)); }

uint64_t PrefixStore::stored_bytes() const {
  return parts_->writer.ask([](const Index& index) { return index.stored_bytes(); });
}

}  // namespace sluice
