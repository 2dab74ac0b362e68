// Hands one of the oracle's files to the library.
#pragma once

#include <qarith/qarith.hpp>
#include <span>

#include "oracle/imports.hpp"

namespace test {

// `place(vector)` gives the address at which the library is to find that vector's contents.
template <class Place>
qarith::block_weights import_file(const oracle::weight_file& f, const qarith::context& ctx,
                                  Place place) {
  using enum oracle::file_format;
  const auto as = [&]<class T>(T /*type*/, const auto& v) {
    const void* const at = place(v);
    return std::span(static_cast<const T*>(at), v.size() * sizeof v[0] / sizeof(T));
  };
  const auto codes = as(std::uint8_t{}, f.codes);
  if (f.format == gguf)
    return qarith::import_gguf(static_cast<qarith::gguf_type>(f.ggml_type), codes, {f.k, f.n}, ctx);
  const auto with_scales = [&](auto real) {
    const auto scales = as(real, f.scales);
    const auto zero_points = as(std::uint8_t{}, f.zero_points);
    const auto g_idx = as(std::int32_t{}, f.g_idx);
    if (f.format == awq)
      return qarith::import_awq({f.k, f.n, f.group_size}, codes, zero_points, scales, ctx);
    if (f.format != nbits) {
      const auto version =
          f.format == gptq_v1 ? qarith::gptq_version::v1 : qarith::gptq_version::v2;
      return qarith::import_gptq({f.k, f.n, f.bits, f.group_size, version},
                                 as(std::uint32_t{}, f.codes), as(std::int32_t{}, f.zero_points),
                                 scales, g_idx, ctx);
    }
    const qarith::matmul_nbits_shape size{f.k, f.n, static_cast<std::size_t>(f.group_size)};
    return f.real_zero_points
               ? qarith::import_matmul_nbits(size, f.bits, codes, scales, as(real, f.zero_points),
                                             g_idx, ctx)
               : qarith::import_matmul_nbits(size, f.bits, codes, scales, zero_points, g_idx, ctx);
  };
  return f.scale_type == oracle::real_type::half     ? with_scales(qarith::float16{})
         : f.scale_type == oracle::real_type::bfloat ? with_scales(qarith::bfloat16{})
                                                     : with_scales(float{});
}

}  // namespace test
