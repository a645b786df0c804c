#pragma once

#include <wire_generated.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "format/wire.h"

namespace runnel::wire {

/// Tells whether a verified message can be unpacked within a budget. Many offsets in a frame can
/// point at the same bytes, and unpacking copies those once for each. It throws Violation at a
/// misaligned vector, since the verifier checks only where a vector's length lies.
class UnpackedSize {
 public:
  static bool fits(const Envelope& envelope, std::size_t budget) {
    return UnpackedSize{budget}
        .add_body<Hello, Challenge, Proof, Welcome, Ping, Done, Failure, TopicState, CreateTopic,
                  DescribeTopic, AlterTopic, CleanTopic, DeleteTopic, ListTopics, TopicPage,
                  RegisterProducer, DeregisterProducer, OpenSegment, Segment, Sealed, Notify,
                  Committed, Locate, Located, RegisterConsumer, DeregisterConsumer, Assignment,
                  Fetch, Notifications, Ack, WritersClosed, Cancelled, Group, ListGroups, GroupPage,
                  DescribeGroup, ResetGroup, DeleteGroup, TakeSnapshot, ReadSnapshot, SnapshotPart,
                  WriteSegment, SyncSegment, ReadSegment, Transferred, ReleaseSegment, CloseSegment,
                  WatchTopics, ClaimSubscriber, Patterns, AddPattern, RemovePattern, GetStats,
                  Stats, FindBatches, Fenced, TakeMandate, Mandate, MandateHolder, TopicAltered,
                  CompactTopic, Compacting, User, UserPage, ListUsers, DeleteUser, DescribeUser,
                  AddUser, AlterUser, RotateToken, ChangeRights, FindTags, Tags, HoldGroup,
                  StorePositions, EvictMember, ForgetTopic, ServeQueues, QueueCall, QueueAnswer,
                  AwaitSegment, ServeConsole, ConsoleLink, OpenQueue, DescribeQueue, QueueState,
                  TakeItems, EndWait, TakenItems, SettleItems, Redrive, Redriven, ListItems,
                  ItemPage>(envelope);
  }

 private:
  explicit UnpackedSize(std::size_t budget) : left_{budget} {}

  template <class... Kinds>
  bool add_body(const Envelope& envelope) {
    static_assert(sizeof...(Kinds) == static_cast<std::size_t>(Body::MAX),
                  "UnpackedSize::fits() must list every member of the union Body");
    return ((envelope.body_type() != BodyTraits<Kinds>::enum_value ||
             add(static_cast<const Kinds*>(envelope.body()))) &&
            ...);
  }

  bool charge(std::size_t bytes) {
    if (bytes > left_) return false;
    left_ -= bytes;
    return true;
  }

  bool add(const flatbuffers::String* text) {
    return text == nullptr || charge(sizeof(std::string) + text->size());
  }

  template <class Item>
  bool add(const flatbuffers::Vector<Item>* items) {
    using Stored = std::remove_pointer_t<Item>;
    // A builder does not align an empty vector.
    if (items == nullptr || items->size() == 0) return true;
    if (reinterpret_cast<std::uintptr_t>(items->Data()) % alignof(Stored) != 0)
      throw Violation{"sent a message with a misaligned vector"};
    return charge(items->size() * sizeof(Stored));
  }

  template <class Item>
  bool add(const flatbuffers::Vector<flatbuffers::Offset<Item>>* items) {
    for (flatbuffers::uoffset_t index = 0; items != nullptr && index < items->size(); ++index) {
      if (!charge(sizeof(void*)) || !add(items->Get(index))) return false;
    }
    return true;
  }

  template <class Table, class Unpacked = typename Table::NativeTableType>
  bool add(const Table* table) {
    return table == nullptr ||
           (charge(sizeof(Unpacked)) && add_fields(table, Table::Traits::Create));
  }

  // The parameters of the function that makes a table are its fields, in order.
  template <class Table, class Builder, class... Fields>
  bool add_fields(const Table* table, flatbuffers::Offset<Table> (*)(Builder&, Fields...)) {
    [[maybe_unused]] const auto* const fields = reinterpret_cast<const flatbuffers::Table*>(table);
    [[maybe_unused]] flatbuffers::voffset_t index = 0;
    return (add_field(*fields, flatbuffers::FieldIndexToOffset(index++), Fields{}) && ...);
  }

  template <class Part>
  bool add_field(const flatbuffers::Table& table, flatbuffers::voffset_t field,
                 flatbuffers::Offset<Part>) {
    return add(table.GetPointer<const Part*>(field));
  }

  template <class Scalar>
  static bool add_field(const flatbuffers::Table&, flatbuffers::voffset_t, Scalar) {
    return true;
  }

  std::size_t left_;
};

}  // namespace runnel::wire
