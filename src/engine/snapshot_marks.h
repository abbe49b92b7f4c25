// Where in a prompt a recurrent or windowed model should leave snapshots: at the places that later prompts will want to
// go on from. Pure policy, over token counts.
#pragma once

#include <optional>
#include <span>
#include <vector>

namespace sluice {

// Fewer tokens than this are computed again sooner than a snapshot is taken.
inline constexpr int least_snapshot_gain = 32;
// A prompt's last snapshot is this far from its end. Templates end a prompt with a few tokens that open the answer, and
// write others in their place once that answer is history.
inline constexpr int closing_tokens = 8;

struct SnapshotPlace {
  int tokens = 0;
  bool is_fork = false;  // two prompts have parted here, as they do after a shared system prompt
};

// Besides forks and the closing one, there is a ladder of snapshots 128, 512, 2,048... tokens before the prompt's end,
// so that an edit costs at most about four times the tokens after it.
class SnapshotMarks {
 public:
  // With `steps_are_dear`, no step is cut short for the ladder: each rung is where the step that passes it ends.
  SnapshotMarks(int prompt_tokens, bool steps_are_dear, int chunk)
      : prompt_tokens_(prompt_tokens), steps_are_dear_(steps_are_dear), chunk_(chunk) {}

  // The sequence starts, or has jumped to a snapshot. Earlier prompts have shared `known_tokens` with this one.
  void start_at(int position, int known_tokens);
  // For a position that the sequence has yet to reach. It lasts until the next `start_at`.
  void add_fork(int position);
  int closing_position() const { return prompt_tokens_ - closing_tokens; }

  // The most tokens that the next step may have.
  int room_from(int position) const;
  // After each step. Says whether a snapshot is due, and counts it as taken.
  std::optional<SnapshotPlace> pass(int position);
  // Whether one at `position` would gain enough over the last.
  bool is_worth(int position) const { return position - last_ >= least_snapshot_gain; }

 private:
  int next_fork() const;
  int next_rung() const;
  int next_closing() const;

  int prompt_tokens_;
  bool steps_are_dear_;
  int chunk_;
  int last_ = 0;  // the latest snapshot on the way here
  std::vector<int> forks_;
};

// Which of the snapshots along a prompt, in ascending order, the ladder to that prompt's end can do without.
std::vector<int> find_spare(std::span<const SnapshotPlace> places, int prompt_tokens);

}  // namespace sluice
