#pragma once

#include <flatbuffers/flatbuffers.h>
#include <runnel/error.h>
#include <runnel/pubsub/codec.h>

#include <concepts>

namespace runnel::pubsub {

/// For the types of `flatc --gen-object-api`. Bytes are verified before they are read.
template <std::derived_from<flatbuffers::NativeTable> T>
struct Codec<T> {
  using Table = typename T::TableType;

  static std::string encode(const T& item) {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(Table::Pack(builder, &item));
    return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
  }

  static T decode(std::string_view bytes) {
    flatbuffers::Verifier verifier{reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                   bytes.size()};
    if (!verifier.VerifyBuffer<Table>(nullptr))
      throw Error{ErrorCode::damaged, "the record is not a FlatBuffer of the expected type"};
    T item;
    flatbuffers::GetRoot<Table>(bytes.data())->UnPackTo(&item);
    return item;
  }
};

}  // namespace runnel::pubsub
