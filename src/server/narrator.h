// Turns what the scheduler says of one job into the events of one answer.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/job.h"
#include "server/mailbox.h"

namespace sluice::server {

struct Narration {
  int answer = 0;
  std::shared_ptr<const std::vector<Token>> prompt;
  bool echoes = false;
  bool scores = false;
  bool scores_stop = false;  // lm-eval drops the last score of a completion, whichever token that is
};

class Narrator final : public JobListener {
 public:
  Narrator(Narration narration, const Tokenizer& tokenizer, const AnswerOptions& options,
           std::shared_ptr<Mailbox> mailbox);

  bool is_cancelled() const override { return mailbox_->is_cancelled(); }
  void on_prefill(int done, int cached) override;
  void on_prompt_token(const Choice& choice) override { echo_->scores.push_back(choice); }
  bool on_token(const Choice& choice) override;
  void on_end(FinishReason reason, const Profile& profile, const std::string& failure) override;

 private:
  void tell_echo();
  void tell_pieces();

  Narration narration_;
  const Tokenizer& tokenizer_;
  AnswerReader reader_;
  std::shared_ptr<Mailbox> mailbox_;
  std::optional<Echo> echo_;  // until it is told
  std::vector<AnswerPiece> pieces_;
  std::vector<Event> events_;
  int reasoning_tokens_ = 0;
  bool has_calls_ = false;
};

}  // namespace sluice::server
