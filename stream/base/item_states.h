#pragma once

#include <runnel/queue_types.h>

#include <array>

#include "stream/base/errors.h"

// The words for the states of a queue's items, which all front ends share.
namespace runnel::queue {

inline constexpr std::array item_states{ItemState::waiting, ItemState::leased, ItemState::delayed};

inline std::string_view format_item_state(ItemState state) {
  return std::array{"waiting", "leased", "delayed"}.at(raw(state));
}

/// Throws invalid_argument.
inline ItemState parse_item_state(std::string_view text) {
  for (const ItemState state : item_states) {
    if (format_item_state(state) == text) return state;
  }
  throw make_error(ErrorCode::invalid_argument,
                   "{} is not a state: use waiting, leased or delayed{}", quote(text),
                   text == "dead" ? ", or read the topic dead-letters/NAME" : "");
}

}  // namespace runnel::queue
