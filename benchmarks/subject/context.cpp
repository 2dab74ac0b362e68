#include <qarith/openmp.hpp>
#include <utility>

#include "harness/options.hpp"
#include "subject/adapt.hpp"
#include "subject/subject.hpp"

namespace bench::subject {

namespace {

qarith::context& current_context() {
  static qarith::context shared = [] {
    qarith::context made;
    for (const qarith::isa isa : qarith::all_isas) {
      if (options().isa == qarith::name(isa)) made.max_isa = isa;
    }
    made.executor = qarith::openmp_executor(static_cast<std::size_t>(options().threads));
    return made;
  }();
  return shared;
}

}  // namespace

const qarith::context& context() { return current_context(); }

contender on_one_thread(const contender& threaded) {
  return {"one thread", [run = threaded.run] {
            const qarith::executor pool = std::exchange(current_context().executor, {});
            run();
            current_context().executor = pool;
          }};
}

std::vector<std::string> isa_names() {
  std::vector<std::string> names;
  names.reserve(qarith::all_isas.size());
  for (const qarith::isa isa : qarith::all_isas) names.emplace_back(qarith::name(isa));
  return names;
}

std::string back_end() { return qarith::name(qarith::selected_isa(context())); }

}  // namespace bench::subject
