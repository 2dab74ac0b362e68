// Runs the checked operators on real threads.
#pragma once

#include <cstddef>
#include <functional>
#include <qarith/context.hpp>

namespace test {

// What on_every_backend hands to the operators: the calling thread alone, except inside on_threads.
qarith::executor current_executor();

// Runs body with a pool of that many threads, and returns the most parts that any call asked for:
// 0 if the pool was never used.
std::size_t on_threads(std::size_t threads, const std::function<void()>& body);

}  // namespace test
