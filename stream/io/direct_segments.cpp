#include <runnel/format/segment.h>

#include "stream/base/store_files.h"
#include "stream/io/segments.h"

namespace runnel {
namespace {

class DirectSegments final : public Segments {
 public:
  DirectSegments(EventLoop& loop, std::filesystem::path root)
      : loop_{loop}, root_{std::move(root)} {}

  std::shared_ptr<WritableFile> create(const SegmentName& name) override {
    const auto path = format::segment_path(root_, name.topic, name.id);
    std::shared_ptr<File> file = loop_.disk().create(path);
    loop_.disk().sync_directory(path.parent_path());
    return file;
  }

  void read(const SegmentName& name, FilePosition position, std::span<char> bytes, bool afresh,
            ReadDone done) override {
    std::shared_ptr<File> file;
    try {
      file = loop_.disk().open(format::segment_path(root_, name.topic, name.id));
      if (!file) require_mounted(loop_.disk(), root_);
      if (!file) throw Error{ErrorCode::damaged, "the file is missing"};
    } catch (const Error& error) {
      return loop_.post([done = std::move(done), error] { done(error); });
    }
    if (afresh) file->forget_cache_now(position, bytes.size());
    file->read(position, bytes, std::move(done));
  }

 private:
  EventLoop& loop_;
  std::filesystem::path root_;
};

}  // namespace

void require_mounted(Disk& disk, const std::filesystem::path& data_directory) {
  if (disk.open(data_directory / run_id_file)) return;
  throw make_error(ErrorCode::io_error, "the data directory {} has gone: is it mounted?",
                   quote(data_directory.native()));
}

std::shared_ptr<Segments> direct_segments(EventLoop& loop, std::filesystem::path data_directory) {
  return std::make_shared<DirectSegments>(loop, std::move(data_directory));
}

}  // namespace runnel
