// The part of xgrammar's C++ interface that we call. Its wheel exports the functions, but has no headers for them.
//
// The linker checks the parameters. What it cannot check holds for the version that cmake/Xgrammar.cmake pins: the
// results, and that each class is one shared pointer.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace xgrammar {

enum class VocabType : int { raw = 0 };

class TokenizerInfo {
 public:
  TokenizerInfo(const std::vector<std::string>& pieces, VocabType type, std::optional<int> size,
                std::optional<std::vector<int32_t>> stop_tokens, bool prefixes_space);

 private:
  std::shared_ptr<void> state_;
};

class Grammar {
 public:
  static Grammar FromJSONSchema(const std::string& schema, bool any_space = true, std::optional<int> indent = {},
                                std::optional<std::pair<std::string, std::string>> separators = {}, bool strict = true,
                                std::optional<int> space_limit = {}, bool prints = false, bool any_order = false);

 private:
  std::shared_ptr<void> state_;
};

class CompiledGrammar {
 public:
  size_t MemorySizeBytes() const;

 private:
  std::shared_ptr<void> state_;
};

class GrammarCompiler {
 public:
  GrammarCompiler(const TokenizerInfo& tokenizer, int threads, bool caches, int64_t cache_bytes, bool is_lazy);
  CompiledGrammar CompileStructuralTag(const std::string& json);

 private:
  std::shared_ptr<void> state_;
};

class GrammarMatcher {
 public:
  explicit GrammarMatcher(const CompiledGrammar& grammar, std::optional<std::vector<int>> stop_tokens = {},
                          bool ends_without_stop = false, int rollback_tokens = -1,
                          std::optional<float> temperature = {});
  bool AcceptToken(int32_t token, bool prints = false);
  bool AcceptString(const std::string& text, bool prints = false);
  bool FillNextTokenBitmask(DLTensor* bits, int row = 0, bool prints = false);
  bool IsTerminated() const;

 private:
  std::shared_ptr<void> state_;
};

// In 32-bit words.
int32_t GetBitmaskSize(int vocabulary);
DLDataType GetBitmaskDLType();

}  // namespace xgrammar
