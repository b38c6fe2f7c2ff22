#include "cc/core/attrs.h"

#include <algorithm>
#include <cmath>

#include "cc/core/error.h"

namespace vision_ops {
namespace {

double CheckPositive(std::string_view name, double value) {
  Require(std::isfinite(value) && value > 0, "`", name,
          "` must be finite and above 0, got ", value);
  return value;
}

}  // namespace

int64_t CheckBounds(std::string_view name, int64_t value, Bounds bounds) {
  Require(value >= bounds.min, "`", name, "` must be at least ", bounds.min,
          ", got ", value);
  Require(value <= bounds.max, "`", name, "` must be at most ", bounds.max,
          ", got ", value);
  return value;
}

const AttrValue* Attrs::Find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

template <class T>
const T& Attrs::Get(std::string_view name) const {
  const T* value = std::get_if<T>(Find(name));
  if (value == nullptr) Fail("`", name, "` is missing or has the wrong type");
  return *value;
}

bool Attrs::GetBool(std::string_view name) const { return Get<bool>(name); }

int64_t Attrs::GetInt(std::string_view name, Bounds bounds) const {
  return CheckBounds(name, Get<int64_t>(name), bounds);
}

const IntList& Attrs::GetIntList(std::string_view name) const {
  return Get<IntList>(name);
}

std::optional<int64_t> Attrs::GetOptionalInt(std::string_view name,
                                             Bounds bounds) const {
  const IntList& values = GetIntList(name);
  if (values.empty()) return std::nullopt;
  Require(values.size() == 1, "`", name, "` must be one value, got ",
          values.size());
  return CheckBounds(name, values[0], bounds);
}

std::array<int64_t, 2> Attrs::GetPair(std::string_view name,
                                      Bounds bounds) const {
  const IntList& values = GetIntList(name);
  Require(values.size() == 2, "`", name,
          "` must be one integer or (along y, along x), got ", values.size(),
          " values");
  return {CheckBounds(name, values[0], bounds),
          CheckBounds(name, values[1], bounds)};
}

double Attrs::GetReal(std::string_view name) const { return Get<double>(name); }

double Attrs::GetPositiveReal(std::string_view name) const {
  return CheckPositive(name, GetReal(name));
}

const RealList& Attrs::GetPositiveReals(std::string_view name) const {
  const RealList& values = Get<RealList>(name);
  for (double value : values) CheckPositive(name, value);
  return values;
}

int Attrs::GetChoice(std::string_view name,
                     std::initializer_list<std::string_view> choices) const {
  const std::string& value = Get<std::string>(name);
  const auto found = std::find(choices.begin(), choices.end(), value);
  if (found != choices.end()) return found - choices.begin();
  std::string expected;
  for (std::string_view choice : choices) {
    expected += StrCat(expected.empty() ? "\"" : " or \"", choice, "\"");
  }
  Fail("`", name, "` must be ", expected, ", got \"", value, "\"");
}

}  // namespace vision_ops
