#pragma once

// The commands of `runnel` that hold a broker's code. `runnel-store` carries them out, so that the
// others need not load the libraries of S3 and PostgreSQL, which take memory and time to start.
namespace runnel::tools {

struct StoreCommand {
  const char* name;
  const char* summary;
};

inline constexpr StoreCommand verify_command{
    "verify", "Check a store, live or stopped, and name what is damaged"};
inline constexpr StoreCommand backup_command{"backup", "Verify and copy a store, live or stopped"};
inline constexpr StoreCommand salvage_command{
    "salvage", "Build a new store from the segments of one that has lost its catalog"};
inline constexpr StoreCommand bench_command{"bench",
                                            "Measure writers, a broker and readers of its own"};

}  // namespace runnel::tools
