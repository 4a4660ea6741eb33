#include "run/played_gpu.h"

#include "run/stand_in_files.h"

namespace cuarch::run {

PlayedGpu::PlayedGpu(const fs::path& folder, Responder responder, std::function<void()> answered)
    : variables_(install_stand_ins(folder)),
      responder_(std::move(responder)),
      server_(folder / kSocketName, [this, answered = std::move(answered)](Connection& connection) {
        const auto header = load<Header>(connection.receive(sizeof(Header)), 0);
        const std::string question = connection.receive(Responder::question_size(header.topic));
        connection.send(responder_.reply_to(header, question, connection.receive(header.text_size)));
        if (answered) {
          answered();
        }
      }) {}

const Responder& PlayedGpu::finish() {
  server_.finish();
  return responder_;
}

}  // namespace cuarch::run
