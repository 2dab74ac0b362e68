// Finds the known mistakes that fit the observed values, and decides which of them may be named.
//
// Two mistakes can fit for two reasons. They may be one mistake for these encodings, as "both zero
// points left out" and "a's left out" are when b's is 0. Or the data may be too poor to tell them
// apart. To learn which, those that fit are replayed again on probes: made-up inputs that have the
// same encodings, and that are chosen to bring differences out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "../../audit_report.hpp"
#include "comparison.hpp"
#include "printing.hpp"
#include "probes.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// A reference to a function, so that the loops that call one are compiled once and not for each
// lambda. The function must outlive the reference.
template <class Result, class... Arguments>
class function_reference {
 public:
  template <class Function>
  function_reference(const Function& function)  // NOLINT(google-explicit-constructor)
      : function_(&function), call_([](const void* f, Arguments... arguments) -> Result {
          return (*static_cast<const Function*>(f))(arguments...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(function_, arguments...); }

 private:
  const void* function_;
  Result (*call_)(const void*, Arguments...);
};

template <class Result>
using by_element = function_reference<Result, std::size_t>;

// How a mistake that is never replayed on probes was found to fit.
enum class evidence : std::uint8_t {
  every_bit,
  within_bound,
  within_loose_bound,  // which would hold for other mistakes too, so this one is never named
};

// Use: consider() each mistake. If needs_probes(), call start_probes() and consider() each again
// on the probes, any number of times. Then conclude().
QARITH_IF_USED
class basic_diagnosis {
 public:
  basic_diagnosis(const comparison& compared, const value_list& observed)
      : compared_(compared), observed_(observed), hardest_(compared.first_differing) {}

  // replay(i) is the value that the mistake gives element i, or probe i. `what` and `detail`
  // together identify the mistake. Returns true if it was just found to fit, so never for probes.
  bool consider(cause what, text_parts detail, by_element<double> replay) {
    if (probing()) {
      take_fingerprint(what, detail, replay);
      return false;
    }
    // On saturated data thousands of zero points can fit, and a few make the point.
    const bool searched = is_searched(what);
    if ((searched && searched_fits_ > listed_values) || !fits_every_value(replay)) return false;
    const bool unlisted = searched && ++searched_fits_ > listed_values;
    fits_.push_back({what, unlisted ? "others" : text_of(detail)});
    return true;
  }

  // Records a fit that cannot be probed. It is taken to differ from every other mistake.
  void add_fit(cause what, text_parts detail, evidence shown) {
    fits_.push_back({what, text_of(detail), scrambled(fits_.size()), shown});
  }

  // Checks the likeliest elements first: nearly every replay that does not fit fails at the first
  // wrong value, or at the element where the previous replay failed.
  bool fits_every_value(by_element<double> replay) {
    const auto fits_at = [&](std::size_t i) { return same_value(replay(i), observed_[i]); };
    if (!fits_at(compared_.first_differing) || !fits_at(hardest_)) return false;
    for (std::size_t i = 0; i < observed_.size(); ++i) {
      if (fits_at(i)) continue;
      hardest_ = i;
      return false;
    }
    return true;
  }

  [[nodiscard]] std::size_t fit_count() const { return fits_.size(); }

  [[nodiscard]] bool needs_probes() const {
    for (const fit& f : fits_) {
      if (!are_forms_of_one_cause(f, fits_.front())) return true;
    }
    return false;
  }

  // From here on, replays are of `count` probes and not of the audited data.
  void start_probes(std::size_t count) { probe_count_ = count; }
  [[nodiscard]] bool probing() const { return probe_count_ != 0; }

  // Lists each cause that fits once, under the report's causes or under its candidates.
  void conclude(audit_report& report) const {
    for (const fit& first : fits_) {
      if (find(first.what) != &first) continue;
      finding found{first.what, {}, true};
      bool named = false;
      for (const fit& f : fits_) {
        if (f.what != first.what) continue;
        found.detail += (&f == &first ? "" : "; or ") + f.detail;
        found.within_bound = found.within_bound && f.shown != evidence::every_bit;
        named = named || (is_beyond_chance(f) && describes_every_fit(f));
      }
      (named && !report.constant ? report.causes : report.candidates).push_back(found);
    }
  }

 private:
  struct fit {
    cause what;
    std::string detail;
    std::uint64_t fingerprint = 0;  // a hash of its values on the probes
    evidence shown = evidence::every_bit;
  };

  static constexpr std::size_t listed_values = 3;

  // Whether the cause is tried with hundreds of values, one of which can easily fit by chance.
  static bool is_searched(cause what) { return what == cause::other_zero_point; }

  // Truncating downwards and truncating towards zero are both truncation, so the cause holds
  // whichever happened. But if two values of a zero point fit, the data has shown neither.
  static bool are_forms_of_one_cause(const fit& f, const fit& g) {
    return &f == &g || (f.what == g.what && !is_searched(f.what));
  }

  // Whether f's cause is a true description, whichever of the mistakes that fit was made.
  [[nodiscard]] bool describes_every_fit(const fit& f) const {
    for (const fit& g : fits_) {
      if (!are_forms_of_one_cause(f, g) && f.fingerprint != g.fingerprint) return false;
    }
    return true;
  }

  [[nodiscard]] bool is_beyond_chance(const fit& f) const {
    return f.shown != evidence::within_loose_bound &&
           compared_.telling_values >= (is_searched(f.what) ? comparison::enough_values : 1);
  }

  [[nodiscard]] const fit* find(cause what) const {
    for (const fit& f : fits_) {
      if (f.what == what) return &f;
    }
    return nullptr;
  }

  void take_fingerprint(cause what, text_parts detail, by_element<double> replay) {
    if (find(what) == nullptr) return;
    const std::string text = text_of(detail);
    for (fit& f : fits_) {
      if (f.what != what || f.detail != text) continue;
      for (std::size_t i = 0; i < probe_count_; ++i) {
        const double value = replay(i);
        const std::uint64_t bits =
            same_value(value, 0) ? 0 : __builtin_bit_cast(std::uint64_t, value);
        f.fingerprint = scrambled(f.fingerprint ^ bits);
      }
    }
  }

  const comparison& compared_;
  const value_list& observed_;
  std::size_t hardest_;  // the element at which a replay last failed
  std::vector<fit> fits_;
  std::size_t searched_fits_ = 0;
  std::size_t probe_count_ = 0;
};

using diagnosis = basic_diagnosis<>;

}  // namespace qarith::detail::inline QARITH_BUILD
