#pragma once

#include <map>
#include <memory>

namespace runnel::async {

/// Keeps at most one object for each key, for as long as anyone holds it. It must outlive the
/// objects.
template <class Key, class T>
class SharedByKey {
 public:
  [[nodiscard]] std::shared_ptr<T> find(const Key& key) const {
    const auto found = objects_.find(key);
    return found == objects_.end() ? nullptr : found->second.lock();
  }

  template <class... Args>
  std::shared_ptr<T> find_or_make(const Key& key, Args&&... args) {
    if (auto found = find(key)) return found;
    std::shared_ptr<T> made{new T{std::forward<Args>(args)...}, [this, key](T* object) {
                              objects_.erase(key);
                              delete object;
                            }};
    objects_[key] = made;
    return made;
  }

 private:
  std::map<Key, std::weak_ptr<T>> objects_;
};

}  // namespace runnel::async
