// A walk finds the scale and zero point of each element as a kernel moves through a tensor, four
// vectors of elements at a time. `fetch(array, v)` returns the entries of one of the parameter
// table's arrays for vector v of those four, and `advance()` moves on to the next four.
//
// `fetch` returns even zero points as the bits of floats. The x87 would alter the bits of a
// signalling NaN, but no zero point of 16 bits or fewer has such bits.

// Memory that a walk may use. It is kept outside the walk so that the rest can live in registers.
using walk_memory = std::uint32_t[5 * lanes];

// For elements that all use the same entry.
class uniform_walk {
 public:
  QARITH_INLINE explicit uniform_walk(std::size_t entry = 0) : entry_(entry) {}
  QARITH_INLINE uniform_walk(const elementwise_run& /*run*/, walk_memory& /*memory*/) {}

  template <class T>
  [[nodiscard]] QARITH_INLINE f32v fetch(const T* array, std::size_t /*v*/) const {
    return broadcast<f32v>(array + entry_);
  }
  QARITH_INLINE void advance() {}

 private:
  std::size_t entry_ = 0;
};

// If the table has only one entry, points one of its arrays at a copy of that. The compiler then
// knows that no store changes the entry, and keeps it in a register.
template <class Walk, class T>
QARITH_INLINE void hold_lone_entry(T*& array, T& copy) {
  if constexpr (std::is_same_v<Walk, uniform_walk>) {
    copy = *array;
    array = &copy;
  }
}

// For elements that each use the next entry, as when the encoding lies along the last axis.
class elementwise_walk {
 public:
  QARITH_INLINE elementwise_walk(const elementwise_run& run, walk_memory& /*memory*/)
      : period_(run.table.period), entry_(run.position % period_) {}

  template <class T>
  [[nodiscard]] QARITH_INLINE f32v fetch(const T* array, std::size_t v) const {
    return load<f32v>(array + entry_ + v * lanes);
  }
  QARITH_INLINE void advance() {
    entry_ += vector_bytes;
    if (entry_ >= period_) entry_ -= period_;
  }

 private:
  std::size_t period_, entry_;
};

// For four vectors whose first `left` elements use one entry, and the rest the next.
class boundary_walk {
 public:
  QARITH_INLINE boundary_walk(std::size_t entry, std::size_t left) : entry_(entry), left_(left) {}

  template <class T>
  [[nodiscard]] QARITH_INLINE f32v fetch(const T* array, std::size_t v) const {
    const i32v current = broadcast<i32v>(array + entry_);
    const i32v places = iota<i32v>() + splat<i32v>(v * lanes);
    const i32v next = broadcast<i32v>(array + entry_ + 1);
    return as<f32v>(splat<i32v>(left_) > places ? current : next);
  }

 private:
  std::size_t entry_, left_;
};

// For entries that each serve at least four vectors of consecutive elements. Any four vectors then
// need at most two entries.
class long_run_walk {
 public:
  QARITH_INLINE long_run_walk(const elementwise_run& run, walk_memory& /*memory*/)
      : period_(run.table.period),
        repeat_(run.repeat),
        entry_(run.position / run.repeat % run.table.period),
        left_(run.repeat - run.position % run.repeat) {}

  template <class T>
  [[nodiscard]] QARITH_INLINE f32v fetch(const T* array, std::size_t v) const {
    return boundary_walk(entry_, least(left_, vector_bytes)).fetch(array, v);
  }
  [[nodiscard]] QARITH_INLINE bool within_run() const { return left_ >= vector_bytes; }
  [[nodiscard]] QARITH_INLINE uniform_walk this_run() const { return uniform_walk(entry_); }
  [[nodiscard]] QARITH_INLINE boundary_walk both_runs() const { return {entry_, left_}; }
  QARITH_INLINE void advance() {
    if (left_ <= vector_bytes) {
      left_ += repeat_;
      if (++entry_ == period_) entry_ = 0;
    }
    left_ -= vector_bytes;
  }

 private:
  std::size_t period_, repeat_;
  std::size_t entry_, left_;  // left_ counts the elements that remain in the entry's run
};

// For entries that each serve a run of fewer than four vectors of elements. It loads a vector of
// entries, and permutes them so that each lane gets its element's. The permutation is looked up by
// the phase, which is how far into its run the first element lies. With runs of 5 or more, one load
// holds the entries of all four vectors. With ShortRuns, each vector has a load of its own.
template <bool ShortRuns>
class repeating_walk {
 public:
  QARITH_INLINE repeating_walk(const elementwise_run& run, walk_memory& memory)
      : period_(run.table.period),
        repeat_(run.repeat),
        entry_(run.position / repeat_ % period_),
        phase_(run.position % repeat_),
        entry_step_(vector_bytes / repeat_),
        phase_step_(vector_bytes % repeat_),
        vector_step_(ShortRuns ? lanes / repeat_ : 0),
        permutations_(memory) {
    // floor(n * ceil(2^16 / d) / 2^16) is n / d for n <= 128 and d <= 64.
    const auto reciprocal = static_cast<std::uint32_t>(divide_up(65536, repeat_));
    for (std::size_t i = 0; i < 5 * lanes; i += lanes) {
      u32v indices = {};  // byte v of each lane is for vector v
      QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
        const u32v element = iota<u32v>() + splat<u32v>(i + v * lanes);
        indices |= ((element * reciprocal >> 16) - splat<u32v>(v * vector_step_)) << (8 * v);
      }
      store(permutations_ + i, indices);
    }
  }

  template <class T>
  [[nodiscard]] QARITH_INLINE f32v fetch(const T* array, std::size_t v) const {
    const u32v indices = load<u32v>(permutations_ + phase_);
    return gather_near(array + entry_ + (ShortRuns ? v * vector_step_ : 0), indices >> (8 * v));
  }
  QARITH_INLINE void advance() {
    phase_ += phase_step_;
    const std::size_t carry = phase_ >= repeat_ ? 1 : 0;
    phase_ = least(phase_, phase_ - repeat_);  // modulo: the difference wraps if negative
    entry_ += entry_step_ + carry;
    entry_ = least(entry_, entry_ - period_);
  }

 private:
  std::size_t period_, repeat_, entry_, phase_;
  std::size_t entry_step_, phase_step_, vector_step_;
  std::uint32_t* permutations_;
};

// Calls `body` with the quickest walk that serves the next four vectors, and then advances.
template <class Walk, class Body>
QARITH_INLINE void take_four(Walk& walk, const Body& body) {
  if constexpr (std::is_same_v<Walk, long_run_walk>) {
    if (walk.within_run()) [[likely]] {
      body(walk.this_run());
      return walk.advance();
    }
    body(walk.both_runs());
  } else {
    body(walk);
  }
  walk.advance();
}

// Runs Kernel::run<Walk> with the walk that the run needs.
// With `LastAxis`, the entries are known to lie along that, and no other walk is compiled.
template <class Kernel, bool LastAxis = false>
void run_with_walk(const elementwise_run& run) {
  if (run.table.period == 1) return Kernel::template run<uniform_walk>(run);
  if (LastAxis || run.repeat == 1) return Kernel::template run<elementwise_walk>(run);
  if constexpr (!LastAxis) {
    if (run.repeat >= vector_bytes) return Kernel::template run<long_run_walk>(run);
    if constexpr (vector_bytes == cache_line) {  // where every unaligned load takes two lines
      if (run.repeat >= 5) return Kernel::template run<repeating_walk<false>>(run);
    }
    Kernel::template run<repeating_walk<true>>(run);
  }
}
