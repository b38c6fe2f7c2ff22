// Converts exceptions to statuses, so that none leaves the plugin.
#ifndef CC_TENSORFLOW_STATUS_H_
#define CC_TENSORFLOW_STATUS_H_

#include <exception>
#include <new>

#include "absl/status/status.h"
#include "cc/core/error.h"
#include "cc/core/op.h"
#include "cc/kernels/common/cpu/pooled_buffer.h"

namespace vision_ops {

// Runs `body` and converts any exception to a status.
template <class Body>
absl::Status CatchAsStatus(const Op& op, const Body& body) {
  try {
    body();
    return absl::OkStatus();
  } catch (const OutOfMemory& error) {
    return absl::ResourceExhaustedError(op.FormatError(error.what()));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(op.FormatError("out of memory"));
  } catch (const DeviceFailure& error) {
    return absl::InternalError(op.FormatError(error.what()));
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(op.FormatError(error.what()));
  }
}

// Like CatchAsStatus, but if `body` runs out of memory while unused buffers are
// cached, frees those and runs it once more.
template <class Body>
absl::Status CatchAndRetry(const Op& op, const Body& body) {
  absl::Status status = CatchAsStatus(op, body);
  if (absl::IsResourceExhausted(status) && cpu::PooledBuffer::FreeCache()) {
    return CatchAsStatus(op, body);
  }
  return status;
}

}  // namespace vision_ops

#endif  // CC_TENSORFLOW_STATUS_H_
