// data/messages.toml: the messages that cuarch knows, what they tell, and what may have caused them. That
// file describes its keys.
#pragma once

#include <vector>

#include "doctor/log/rule.h"

namespace cuarch::rules {

// All rows' wordings, in one list for the scanner.
class Messages {
 public:
  Messages();

  const std::vector<Phrase>& phrases() const { return phrases_; }
  const Toml& row_of(const Occurrence& occurrence) const;
  // Whether it is a failure, and not only a fact of the machine.
  bool has_causes(size_t phrase) const { return rows_[phrase]->key == "message"; }

  // The row's conditions on the words around.
  bool fits(const Occurrence& occurrence) const;
  // The lines of a log's ending that have the words of a row with `near-end`.
  std::vector<Occurrence> find_near_end(const std::vector<Occurrence>& ending) const;
  // Those that the facts leave, the likeliest first.
  Causes causes_of(const Clue& clue) const;

 private:
  Causes suspects(const Clue& clue) const;

  std::vector<Phrase> phrases_;
  std::vector<const Toml*> rows_;  // for each phrase, and then those with `near-end`
  Rules rules_;
};

// Adds what the log says of its own machine to what was given, which goes first.
Observations observe_log(const Facts& facts, const Messages& messages, const LogScan& scan,
                         Observations given);

}  // namespace cuarch::rules
