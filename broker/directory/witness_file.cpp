#include "broker/directory/witness_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "stream/base/descriptor.h"
#include "stream/base/errors.h"

namespace runnel::broker {

WitnessFile::WitnessFile(const std::filesystem::path& catalog_directory) {
  struct stat facts{};
  if (::stat(catalog_directory.c_str(), &facts) != 0) return;
  name_ = fmt::format("/runnel-witness-{}-{}-{}", ::geteuid(), facts.st_dev, facts.st_ino);
  const Descriptor file{::shm_open(name_.c_str(), O_RDWR | O_CREAT, S_IRUSR | S_IWUSR)};
  // The file's owner is checked, because anyone can make a file in /dev/shm. Its space is allocated
  // now, so that a full /dev/shm cannot raise SIGBUS later.
  if (!file || ::fstat(file.get(), &facts) != 0 || facts.st_uid != ::geteuid() ||
      ::posix_fallocate(file.get(), 0, sizeof(Witness)) != 0)
    return;
  void* const memory =
      ::mmap(nullptr, sizeof(Witness), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory != MAP_FAILED) witness_ = static_cast<Witness*>(memory);
}

WitnessFile::~WitnessFile() {
  if (witness_ != &own_) ::munmap(witness_, sizeof(Witness));
}

void WitnessFile::remove() const { ::shm_unlink(name_.c_str()); }

}  // namespace runnel::broker
