#pragma once

#include <filesystem>

// Who owns a store's files and who may use them. The `topics` directory is the model for the rest,
// because the directory around it may be the root of a volume, which belongs to someone else.
namespace runnel::broker {

/// Throws, and says what to do, unless this user can make files in `directory`.
void require_writable(const std::filesystem::path& directory);

/// Throws, and says what to do, if every user can write to `directory` and this user cannot change
/// that.
void refuse_public_directory(const std::filesystem::path& directory);

/// Makes `topics` if it is missing, and makes the store private to its owner, or shares it with
/// its group. It leaves alone what belongs to another user.
void set_store_access(const std::filesystem::path& data_directory, bool shared);

/// Gives one of the store's own files, if it exists, the store's owner and access.
void match_store_access(const std::filesystem::path& file,
                        const std::filesystem::path& data_directory);

/// Whether a file system puts an entry of this name into a volume that is otherwise empty.
bool comes_with_a_volume(const std::filesystem::path& name);

}  // namespace runnel::broker
