// The notes that the AVX2 back end keeps with packed weights: values derived from the weights that
// make its loops faster. Nothing outside this folder reads them.

// Says which statistics of the weights have been computed so far. An array of span_limits (see
// short_sum_limits.inl) follows this header in memory. Weights that are packed ahead get both
// statistics at once. Weights that are packed during a call get each when a strip first needs it.
struct alignas(cache_line) weight_statistics {
  bool has_limits, has_cross_terms;
};

// The header of a copy of one slab with its codes widened to 16 bits, for widening_loop.inl. The
// copy follows the header in memory, and is filled when a strip first needs it.
struct alignas(cache_line) widened_panels {
  bool filled;
};

// What panels::notes points to.
struct weight_notes {
  weight_statistics* statistics;
  std::uint32_t* cross_terms;  // for the last 8 columns of each panel: see widening_loop.inl
  widened_panels* widened;     // null unless enough rows use the slab to make the copy pay
};

// Panels together with their notes. The three pointers of weight_notes are null if the panels
// have no notes.
struct noted_panels : panels, weight_notes {
  // It copies field by field, for the reason that columns_of gives.
  QARITH_INLINE explicit noted_panels(const panels& b)
      : panels(columns_of(b, 0, b.columns)), weight_notes{} {
    if (b.notes == nullptr) return;
    const auto& all = *static_cast<const weight_notes*>(b.notes);
    statistics = all.statistics;
    cross_terms = all.cross_terms + b.first_column / 2;
    widened = all.widened;
  }
};
