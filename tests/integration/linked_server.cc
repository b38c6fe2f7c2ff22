// A minimal C++ server that links //:vision_ops: it loads the SavedModel in
// its argument and runs it on zeros, with no Python and no plugin file.
#include <cstring>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "tensorflow/cc/saved_model/loader.h"

namespace {

absl::Status Serve(const std::string& directory) {
  tensorflow::SavedModelBundleLite model;
  const absl::Status loaded =
      tensorflow::LoadSavedModel({}, {}, directory, {"serve"}, &model);
  if (!loaded.ok()) return loaded;

  const auto& signature = model.GetSignatures().at("serving_default");
  std::vector<std::pair<std::string, tensorflow::Tensor>> inputs;
  for (const auto& [key, input] : signature.inputs()) {
    tensorflow::Tensor zeros(input.dtype(),
                             tensorflow::TensorShape(input.tensor_shape()));
    std::memset(zeros.data(), 0, zeros.TotalBytes());
    inputs.emplace_back(input.name(), zeros);
  }
  std::vector<std::string> names;
  for (const auto& [key, output] : signature.outputs()) {
    names.push_back(output.name());
  }
  std::vector<tensorflow::Tensor> outputs;
  return model.GetSession()->Run(inputs, names, {}, &outputs);
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2
          ? Serve(argv[1])
          : absl::InvalidArgumentError("usage: linked_server SAVED_MODEL");
  std::cout << status << "\n";
  return status.ok() ? 0 : 1;
}
