#pragma once

#include <boost/json/object.hpp>
#include <exception>
#include <string>
#include <vector>

// Data goes to standard output, and all else to standard error.
namespace runnel::tools {

/// Whoever read standard output has gone, as `head` does. The program ends quietly.
struct OutputClosed : std::exception {};

/// Writes all of `bytes` to standard output, with no buffer in between.
void print(std::string_view bytes);
void print_json(const boost::json::value& value);
/// Aligns the rows in columns.
void print_table(const std::vector<std::vector<std::string>>& rows);

/// One line on standard error, after the program's name.
void say(std::string_view message);
/// On a terminal, asks `question`, and throws unless the answer is yes.
void confirm(std::string_view question);

/// Sets `name` to `bytes`, or `name`_base64 if they are not UTF-8.
void set_bytes(boost::json::object& object, std::string_view name, std::string_view bytes);

/// Makes SIGINT or SIGTERM set interrupted() and break a blocked system call. Another one, a
/// moment later, ends the program.
void catch_interrupts();
bool interrupted();

}  // namespace runnel::tools
