// One repository as the hub serves it: its newest listing and its files, with retries and with refusals explained.
#pragma once

#include <string>

#include "base/json.h"
#include "base/progress_bar.h"
#include "hub/http_client.h"
#include "hub/listing.h"
#include "hub/partial_blob.h"

namespace sluice::hub {

// The hub was out of reach, or does not know the repository. The name may not have been meant as one at all.
class Unavailable : public Error {
 public:
  using Error::Error;
};

struct Revision {
  std::string commit;
  Listing files;
};

class RemoteRepository {
 public:
  RemoteRepository(const Settings& settings, std::string name);

  // The head of the main branch. Every file in it is well formed.
  Revision newest_revision();

  // Appends to `blob` until it has the file's size.
  void download(const std::string& commit, const RepositoryFile& file, PartialBlob& blob, ProgressBar& progress);

 private:
  Response get_json(const std::string& url, Json& value);
  Listing list_files(const std::string& commit, bool is_gated);
  void check_status(const Response& response, const std::string& subject) const;
  [[noreturn]] void fail_as_gated() const;

  HttpClient client_;
  std::string endpoint_;
  std::string name_;
};

}  // namespace sluice::hub
