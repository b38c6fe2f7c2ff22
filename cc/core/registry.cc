#include "cc/core/registry.h"

#include <vector>

#include "cc/core/error.h"

namespace vision_ops {
namespace {

struct Registry {
  std::deque<Op> ops;  // Appending to a deque keeps references valid.
  std::vector<void (*)(const Op&)> listeners;
};

// Constructed on first use, and never destroyed: kernels may run during exit.
Registry& GetRegistry() {
  static auto* registry = new Registry;
  return *registry;
}

}  // namespace

OperatorRegistration::OperatorRegistration(Operator (*declare)()) noexcept {
  Registry& registry = GetRegistry();
  const Operator definition = declare();
  for (bool is_gradient : {false, true}) {
    const Op& op = registry.ops.emplace_back(definition, is_gradient);
    for (const auto listener : registry.listeners) listener(op);
  }
}

OpSubscription::OpSubscription(void (*listener)(const Op&)) noexcept {
  Registry& registry = GetRegistry();
  registry.listeners.push_back(listener);
  for (const Op& op : registry.ops) listener(op);
}

const std::deque<Op>& GetRegisteredOps() { return GetRegistry().ops; }

const Op& GetOp(std::string_view name) {
  for (const Op& op : GetRegisteredOps()) {
    if (op.name() == name) return op;
  }
  Fail("there is no op named ", name);
}

}  // namespace vision_ops
