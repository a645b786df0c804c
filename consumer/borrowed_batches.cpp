#include "consumer/borrowed_batches.h"

#include <fstream>

namespace runnel::consumer {

std::filesystem::path BorrowedBatches::fetch(Client& client, const Uuid& topic,
                                             const BatchNotification& notification) {
  const format::Extent& extent = notification.extent;
  std::string bytes(extent.num_bytes, '\0');
  bytes.resize(client.read({topic, notification.segment}, extent.file_offset, bytes, false));
  if (!directory_) directory_.emplace(temporary_files(), "runnel-cold");
  std::filesystem::path path =
      directory_->path() / fmt::format("{}-{}.seg", extent.partition, notification.end_offset);
  files_[{extent.partition, notification.end_offset}] = path;
  std::ofstream file{path, std::ios::binary};
  if (!(file.seekp(static_cast<std::streamoff>(raw(extent.file_offset))) << bytes << std::flush))
    throw file_error("write to", path, errno);
  return path;
}

void BorrowedBatches::give_back(const BatchNotification& notification) {
  const std::uint32_t partition = notification.extent.partition;
  const auto first = files_.lower_bound({partition, 0});
  const auto end = files_.upper_bound({partition, notification.end_offset});
  std::error_code ignored;
  for (auto next = first; next != end; ++next) std::filesystem::remove(next->second, ignored);
  files_.erase(first, end);
}

}  // namespace runnel::consumer
