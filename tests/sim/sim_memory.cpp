#include "tests/sim/sim_memory.h"

namespace runnel::sim {

class HostMemory::Memory final : public SharedMemory, public std::enable_shared_from_this<Memory> {
 public:
  Memory(HostMemory& host, Owner life, std::size_t size)
      : owner{std::move(life)}, host_{host}, bytes_(size) {}

  [[nodiscard]] std::span<const char> bytes() const override { return bytes_; }
  std::span<char> writable_bytes() override { return bytes_; }
  std::shared_ptr<Offer> offer_at(const std::filesystem::path& path) override;

  const Owner owner;
  std::map<std::size_t, char> garbage;

 private:
  HostMemory& host_;
  std::vector<char> bytes_;
};

class HostMemory::Listener final : public Offer {
 public:
  Listener(Storage& storage, std::shared_ptr<Memory> offered, std::string path)
      : memory{std::move(offered)}, storage_{storage}, path_{std::move(path)} {}
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() override {
    if (memory->owner->alive) storage_.remove(*memory->owner, path_);
  }

  [[nodiscard]] bool stands() const override {
    return memory->owner->alive && storage_.find(path_) == name_;
  }

  const std::shared_ptr<Memory> memory;

 private:
  Storage& storage_;
  std::string path_;
  Storage::Node name_ = storage_.find(path_);
};

std::shared_ptr<Offer> HostMemory::Memory::offer_at(const std::filesystem::path& path) {
  if (one_in(20) || host_.storage_.create(*owner, path) != 0) return nullptr;
  const auto listener = std::make_shared<Listener>(host_.storage_, shared_from_this(), path);
  host_.listeners_[path] = listener;
  return listener;
}

// Only its owner can write to real memory, so the garbage never reaches a file.
class HostMemory::View final : public MemoryView {
 public:
  explicit View(std::shared_ptr<Memory> memory) : memory_{std::move(memory)} {}

  [[nodiscard]] std::span<const char> bytes() const override {
    if (memory_->garbage.empty()) return memory_->bytes();
    spoilt_.assign(memory_->bytes().begin(), memory_->bytes().end());
    for (const auto& [at, byte] : memory_->garbage) spoilt_[at] = byte;
    return spoilt_;
  }

 private:
  std::shared_ptr<Memory> memory_;
  mutable std::vector<char> spoilt_;
};

std::shared_ptr<SharedMemory> HostMemory::make(const Owner& owner, std::size_t bytes) {
  if (one_in(10)) return nullptr;
  const auto memory = std::make_shared<Memory>(*this, owner, bytes);
  memories_.push_back(memory);
  return memory;
}

bool HostMemory::ask(const Owner& asker, const std::string& path, const EventLoop::ViewDone& done) {
  const auto found = listeners_.find(path);
  const auto offer = found == listeners_.end() ? nullptr : found->second.lock();
  if (!offer || !offer->stands()) return false;
  if (offer->memory->owner->paused_until > scheduler_.now() || one_in(20)) {
    scheduler_.at(asker, 50ms, [done] { done(nullptr); });
  } else {
    scheduler_.at(asker, up_to(500us),
                  [done, view = std::make_shared<View>(offer->memory)] { done(view); });
  }
  return true;
}

void HostMemory::scribble() {
  std::erase_if(memories_, [](const auto& weak) { return weak.expired(); });
  for (const auto& weak : memories_) {
    const std::shared_ptr<Memory> memory = weak.lock();
    const std::size_t size = memory->bytes().size();
    // The start of the index, or everywhere.
    const std::size_t reach = one_in(3) ? 512 : size;
    for (std::uint64_t count = 1 + below(reach / 50); count > 0; --count)
      memory->garbage[below(reach)] = static_cast<char>(below(256));
  }
}

}  // namespace runnel::sim
