#pragma once

#include <nanobind/nanobind.h>

#include <string>

namespace runnel::python {

namespace nb = nanobind;

/// What the stubs say of a class or of one of its members.
struct Help {
  const char* signature;
  const char* text;
};

/// For "Class" or "Class.member". It throws, and so fails the import, if the stubs lack that.
const Help& help_for(const std::string& name);

/// A class whose members get their signatures and docstrings from the stubs.
template <class T>
class Class {
 public:
  template <class... Extra>
  Class(nb::module_& module, const char* name, const Extra&... extra)
      : bound_{module, name, help_for(name).text, extra...}, name_{name} {}

  template <class Function, class... Extra>
  Class& def(const char* name, Function&& function, const Extra&... extra) {
    const Help& help = help_of(name);
    bound_.def(name, std::forward<Function>(function), extra..., nb::sig(help.signature),
               help.text);
    return *this;
  }
  template <class Getter>
  Class& def_prop_ro(const char* name, Getter&& getter) {
    bound_.def_prop_ro(name, std::forward<Getter>(getter), help_of(name).text);
    return *this;
  }
  template <class Member>
  Class& def_ro(const char* name, Member member) {
    bound_.def_ro(name, member, help_of(name).text);
    return *this;
  }
  /// For what needs no help.
  nb::class_<T>& plain() { return bound_; }

 private:
  [[nodiscard]] const Help& help_of(const char* member) const {
    return help_for(name_ + '.' + member);
  }

  nb::class_<T> bound_;
  std::string name_;
};

}  // namespace runnel::python
