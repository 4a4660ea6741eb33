// A pretend GPU while it is there: its stand-ins in a folder, and the server that answers them.
#pragma once

#include "base/local_server.h"
#include "run/responder.h"

namespace cuarch::run {

class PlayedGpu {
 public:
  // `answered` is called after each question, on the server's thread. Throws InputError.
  PlayedGpu(const fs::path& folder, Responder responder, std::function<void()> answered = {});

  // Those that lead a program to it, as NAME=VALUE.
  const Strings& variables() const { return variables_; }
  // Once the program has ended. Throws what answering it has thrown.
  const Responder& finish();

 private:
  Strings variables_;
  Responder responder_;
  LocalServer server_;
};

}  // namespace cuarch::run
