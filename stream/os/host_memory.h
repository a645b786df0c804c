#pragma once

#include <boost/asio/io_context.hpp>

#include "stream/io/event_loop.h"

// The real shared memory: a sealed memfd, which a Unix socket beside the files hands out. So the
// file system says who gets it, it works between containers that share only the volume, it takes
// nothing of /dev/shm, and no other process can write to it or shrink it.
namespace runnel {

std::shared_ptr<SharedMemory> make_host_memory(boost::asio::io_context& context, std::size_t bytes);
bool ask_for_host_memory(boost::asio::io_context& context, const std::filesystem::path& path,
                         EventLoop::ViewDone done);

}  // namespace runnel
