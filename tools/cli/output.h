#pragma once

#include <exception>
#include <string>
#include <vector>

#include "json_forms/json.h"

// Data goes to standard output, and all else to standard error.
namespace runnel::tools {

using json_forms::format_time;
using json_forms::set_bytes;
using json_forms::to_json;

/// Whoever read standard output has gone, as `head` does. The program ends quietly.
struct OutputClosed : std::exception {};

/// Writes all of `bytes` to standard output, with no buffer in between.
void print(std::string_view bytes);
void print_json(const boost::json::value& value);
/// All that print() has written so far.
std::uint64_t printed_bytes();
/// Whether the reader of standard output has gone.
bool output_closed();

using Row = std::vector<std::string>;

/// Aligns rows in columns, which grow wider when later rows need it.
class Table {
 public:
  void print_rows(const std::vector<Row>& rows);

 private:
  std::vector<std::size_t> widths_;
};

inline void print_table(const std::vector<Row>& rows) { Table{}.print_rows(rows); }

/// One line on standard error, after the program's name.
void say(std::string_view message);
/// On a terminal, asks `question`, and throws unless the answer is yes.
void confirm(std::string_view question);

/// Makes SIGINT or SIGTERM set interrupted() and break a blocked system call. Another one, a
/// moment later, ends the program.
void catch_interrupts();
bool interrupted();

}  // namespace runnel::tools
