# Writes the session configuration keys that ONNX Runtime's header defines to `output`, as
# comma-separated string literals. CMake configures again when the header changes.
function(write_config_keys include_directory output)
  set(header ${include_directory}/onnxruntime_session_options_config_keys.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} source)
  # A definition such as kName = "area.key", which may span two lines.
  string(REGEX MATCHALL " k[A-Z][A-Za-z0-9_]* =[ \r\n]*\"[^\"]+\"" keys "${source}")
  list(TRANSFORM keys REPLACE "^[^\"]+(\".+)" "\\1")
  list(JOIN keys ",\n" keys)
  file(CONFIGURE OUTPUT ${output} CONTENT "@keys@\n" @ONLY)
endfunction()
