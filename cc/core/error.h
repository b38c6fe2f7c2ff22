// Validation failures. They are thrown here and become a status in the
// TensorFlow and XLA adapters, so no exception leaves the plugin.
#ifndef CC_CORE_ERROR_H_
#define CC_CORE_ERROR_H_

#include <sstream>
#include <stdexcept>
#include <string>

namespace vision_ops {

class InvalidArgument : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class OutOfMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A kernel launch or a copy failed on the device.
class DeviceFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Parts>
std::string StrCat(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

template <class... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  throw InvalidArgument(StrCat(parts...));
}

template <class... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) Fail(parts...);
}

}  // namespace vision_ops

#endif  // CC_CORE_ERROR_H_
