// Lets the compiler warn about a view, a bias or an option that outlives the caller's elements.
//
// The functions that store a tensor argument take it by forwarding reference. `lifetimebound`
// cannot go on that parameter: it would also warn about a temporary container, which is kept alive,
// and about a local span or view of longer-lived memory. So where the compiler has the attribute,
// each such function gets an annotated overload for every kind of argument that it only borrows.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "view_state.hpp"

namespace qarith::detail {

// The inner call of QARITH_FORWARDING_OVERLOAD has a reference type as its explicit template
// argument, so this constraint leaves it only the general function. Clang instantiates
// tensor_view<T&> before it checks the constraint, so that class's declarations must stay valid.
template <class T>
concept non_reference = !std::is_reference_v<T>;

// A container whose elements are destroyed with it.
template <class X>
concept owning_container =
    non_reference<X> && !is_view<std::remove_cv_t<X>> && container<X> && is_owning_temporary<X>();

}  // namespace qarith::detail

// A view is passed by value, so that the attribute follows its elements and not the view itself.
// NOLINTBEGIN(performance-unnecessary-value-param)
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and lists in parentheses
#define QARITH_UNWRAP(...) __VA_ARGS__
#define QARITH_PREPEND(...) __VA_ARGS__ __VA_OPT__(, )
#define QARITH_APPEND(...) __VA_OPT__(, ) __VA_ARGS__

// Each expands `overload((template parameters), (the tensor parameter's type), ...)`.
#if defined(QARITH_HAS_LIFETIMEBOUND)
#define QARITH_FOR_BORROWED_CONTAINERS(overload, ...)                                             \
  overload((detail::owning_container Owner), (Owner&), __VA_ARGS__)                               \
      overload((detail::non_reference Element, std::size_t Extent), (std::span<Element, Extent>), \
               __VA_ARGS__)
#define QARITH_FOR_BORROWED_TENSORS(overload, ...)      \
  QARITH_FOR_BORROWED_CONTAINERS(overload, __VA_ARGS__) \
  overload((detail::non_reference Element), (tensor_view<Element>), __VA_ARGS__)
#else
#define QARITH_FOR_BORROWED_CONTAINERS(...)
#define QARITH_FOR_BORROWED_TENSORS(...)
#endif

// An overload of `function<Leading...>(tensor, parameters...)` that calls the general one. The last
// argument is the name of a leading template type parameter, if there is one.
#define QARITH_FORWARDING_OVERLOAD(deduced, type, function, parameters, arguments, ...)      \
  template <__VA_OPT__(class) QARITH_PREPEND(__VA_ARGS__) QARITH_UNWRAP deduced>             \
  auto function(QARITH_UNWRAP type borrowed QARITH_LIFETIMEBOUND QARITH_APPEND parameters) { \
    return function<QARITH_PREPEND(__VA_ARGS__) decltype((borrowed))>(                       \
        borrowed QARITH_APPEND arguments);                                                   \
  }

// A converting constructor that calls the member `assign(view)`, unless the predicate `is_copied`
// holds for the element type.
#define QARITH_ASSIGNING_CONSTRUCTOR(deduced, type, name, is_copied)   \
  template <QARITH_UNWRAP deduced>                                     \
  QARITH_INLINE name(QARITH_UNWRAP type borrowed QARITH_LIFETIMEBOUND) \
    requires(!is_copied<detail::element_of<decltype(borrowed)>>)       \
  {                                                                    \
    assign(detail::as_view(borrowed));                                 \
  }
// NOLINTEND(bugprone-macro-parentheses)
// NOLINTEND(performance-unnecessary-value-param)
