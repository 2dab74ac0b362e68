#include "subject/adapt.hpp"
#include "subject/subject.hpp"

namespace bench::subject {
namespace {

// Calls f with B as [..., K, N]. `stored` is p.stored_b(), which the view does not keep alive.
template <class F>
auto with_b_view(const product& p, const tensor& stored, F f) {
  return with_code_type(stored.type(), [&]<class B>(B) {
    const auto b = view_of<const B>(stored);
    return p.form == b_form::transposed ? f(qarith::transposed(b)) : f(b);
  });
}

// Returns the call that packs B.
std::function<qarith::packed_weights()> packer(const product& p) {
  const tensor stored = p.stored_b();
  return with_b_view(p, stored, [&](const auto& b) -> std::function<qarith::packed_weights()> {
    return [stored, b, zero_point = p.b.zero_point] {
      return qarith::packed_weights(b, zero_point, context());
    };
  });
}

contender multiply_packed(const product& p, const qarith::packed_weights& weights) {
  const tensor output = p.make_output();
  return with_code_type(p.a.codes.type(), [&]<class A>(A) {
    return writing_to(
        output, "qarith",
        [p, weights, a = view_of<const A>(p.a.codes), acc = view_of<std::int32_t>(output)] {
          qarith::matmul_integer(a, weights, acc, {.a_zero_point = p.a.zero_point}, context());
        });
  });
}

contender multiply_unpacked(const product& p) {
  const tensor output = p.make_output();
  const tensor stored = p.stored_b();
  return with_code_type(p.a.codes.type(), [&]<class A>(A) {
    return with_b_view(p, stored, [&](const auto& b) {
      return writing_to(
          output, "qarith",
          [p, stored, b, a = view_of<const A>(p.a.codes), acc = view_of<std::int32_t>(output)] {
            qarith::matmul_integer(a, b, acc,
                                   {.a_zero_point = p.a.zero_point, .b_zero_point = p.b.zero_point},
                                   context());
          });
    });
  });
}

}  // namespace

contender multiply(const product& p) {
  return p.form == b_form::packed ? multiply_packed(p, packer(p)()) : multiply_unpacked(p);
}

contender pack(const product& p) {
  const auto make_weights = packer(p);
  return {"qarith", make_weights, [p, make_weights] {
            const contender check = multiply_packed(p, make_weights());
            check.run();
            return check.result();
          }};
}

std::size_t packed_bytes(const product& p) { return packer(p)().size_bytes(); }

}  // namespace bench::subject
