// A running sum that forgets, y[i] = x[i] + rate * y[i - 1], along the last axis.

#include <cstdint>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

static ffi::Error DecayingSum(float rate, bool backward, ffi::Buffer<ffi::F32> x,
                              ffi::ResultBuffer<ffi::F32> y) {
  if (x.dimensions().size() == 0) {
    return ffi::Error::InvalidArgument("decaying_sum needs at least one axis");
  }
  const int64_t length = x.dimensions().back();
  const int64_t count = x.element_count();
  for (int64_t row = 0; row < count; row += length) {
    float total = 0;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t at = row + (backward ? length - 1 - step : step);
      total = x.typed_data()[at] + rate * total;
      y->typed_data()[at] = total;
    }
  }
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(decaying_sum, DecayingSum,
                              ffi::Ffi::Bind()
                                  .Attr<float>("rate")
                                  .Attr<bool>("backward")
                                  .Arg<ffi::Buffer<ffi::F32>>()
                                  .Ret<ffi::Buffer<ffi::F32>>());
