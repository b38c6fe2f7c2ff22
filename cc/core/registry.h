// The ops that are linked into this program. Families register their operators
// and frameworks subscribe to them, both from static initializers, which may
// run in any order. Afterwards the registry is constant, and so thread-safe.
#ifndef CC_CORE_REGISTRY_H_
#define CC_CORE_REGISTRY_H_

#include <deque>
#include <string_view>

#include "cc/core/op.h"
#include "cc/core/operator.h"

namespace vision_ops {

// A static instance calls `declare` and registers the forward op and the
// gradient op of the result. Nothing refers to such an instance, so the linker
// must be told to keep its object file if that is in an archive.
struct OperatorRegistration {
  explicit OperatorRegistration(Operator (*declare)()) noexcept;
};

// A static instance calls `listener` once for each op, whether that is
// registered earlier or later. The op lives until the program exits.
struct OpSubscription {
  explicit OpSubscription(void (*listener)(const Op&)) noexcept;
};

const std::deque<Op>& GetRegisteredOps();

// `name` includes "VisionOps>". Throws InvalidArgument if there is no such op.
const Op& GetOp(std::string_view name);

}  // namespace vision_ops

#endif  // CC_CORE_REGISTRY_H_
