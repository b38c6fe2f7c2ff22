// Formats values as MLIR attributes, the syntax of a typed FFI custom call's
// backend configuration: https://mlir.llvm.org/docs/Dialects/Builtin/
#ifndef CC_TENSORFLOW_XLA_MLIR_ATTRIBUTE_H_
#define CC_TENSORFLOW_XLA_MLIR_ATTRIBUTE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/base/casts.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cc/core/attrs.h"

namespace vision_ops {

class MlirFormatter {
 public:
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(int64_t value) const {
    return FormatLiteral(value) + " : i64";
  }
  std::string operator()(double value) const {
    return FormatLiteral(value) + " : f64";
  }
  std::string operator()(const IntList& values) const {
    return FormatArray("i64", values);
  }
  std::string operator()(const RealList& values) const {
    return FormatArray("f64", values);
  }

  std::string operator()(const std::string& text) const {
    std::string quoted = "\"";
    for (unsigned char c : text) {
      quoted += absl::ascii_isalnum(c) || c == '_'
                    ? std::string(1, c)
                    : absl::StrFormat("\\%02X", c);
    }
    return quoted + '"';
  }

  std::string operator()(const Attrs& attrs) const {
    std::vector<std::string> entries;
    for (const auto& [name, value] : attrs.entries()) {
      entries.push_back(std::string(name) + " = " + std::visit(*this, value));
    }
    return "{" + absl::StrJoin(entries, ", ") + "}";
  }

 private:
  static std::string FormatLiteral(int64_t value) {
    return std::to_string(value);
  }
  // The bit pattern is exact, and is MLIR's only form of infinity and NaN.
  static std::string FormatLiteral(double value) {
    return absl::StrFormat("0x%016X", absl::bit_cast<uint64_t>(value));
  }

  template <class T>
  static std::string FormatArray(std::string_view type,
                                 const std::vector<T>& values) {
    std::string text = "array<" + std::string(type);
    for (size_t i = 0; i < values.size(); ++i) {
      text += (i == 0 ? ": " : ", ") + FormatLiteral(values[i]);
    }
    return text + ">";
  }
};

}  // namespace vision_ops

#endif  // CC_TENSORFLOW_XLA_MLIR_ATTRIBUTE_H_
