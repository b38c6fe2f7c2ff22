// An op's attribute values. The getters validate them, and their errors name
// the attribute.
#ifndef CC_CORE_ATTRS_H_
#define CC_CORE_ATTRS_H_

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace vision_ops {

// The valid range of an integer, inclusive at both ends.
struct Bounds {
  int64_t min;
  int64_t max = INT64_MAX;
};

// Returns `value`, or throws if it is outside `bounds`.
int64_t CheckBounds(std::string_view name, int64_t value, Bounds bounds);

using IntList = std::vector<int64_t>;
using RealList = std::vector<double>;
using AttrValue =
    std::variant<bool, int64_t, double, std::string, IntList, RealList>;

class Attrs {
 public:
  using Entry = std::pair<std::string_view, AttrValue>;

  void Reserve(size_t count) { entries_.reserve(count); }
  // `name` must outlive this object, and must not have a value yet.
  void Add(std::string_view name, AttrValue value) {
    entries_.emplace_back(name, std::move(value));
  }
  const std::vector<Entry>& entries() const { return entries_; }
  bool Has(std::string_view name) const { return Find(name) != nullptr; }

  bool GetBool(std::string_view name) const;
  int64_t GetInt(std::string_view name, Bounds bounds) const;
  const IntList& GetIntList(std::string_view name) const;
  // An empty list represents Python's None.
  std::optional<int64_t> GetOptionalInt(std::string_view name,
                                        Bounds bounds) const;
  // (along y, along x).
  std::array<int64_t, 2> GetPair(std::string_view name, Bounds bounds) const;
  double GetReal(std::string_view name) const;
  // These two require finite values above 0.
  double GetPositiveReal(std::string_view name) const;
  const RealList& GetPositiveReals(std::string_view name) const;
  // Returns the index of a string attribute's value in `choices`.
  int GetChoice(std::string_view name,
                std::initializer_list<std::string_view> choices) const;

 private:
  const AttrValue* Find(std::string_view name) const;
  template <class T>
  const T& Get(std::string_view name) const;

  // An op has about ten, so a linear search is faster than a map.
  std::vector<Entry> entries_;
};

}  // namespace vision_ops

#endif  // CC_CORE_ATTRS_H_
