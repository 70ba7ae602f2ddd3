// cuBLAS's matrix product (GEMM), as PyTorch's mm calls it. It rounds as tensor cores do.
#include <cublas_api.h>

#include <bit>
#include <string>
#include <vector>

#include "runtime/api.h"
#include "runtime/graphs.h"

// NOLINTNEXTLINE(readability-identifier-naming): what cublasHandle_t points to
struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace simulator {
namespace {

// Column by column, as BLAS stores it, or if `transposed` row by row.
struct Matrix {
  const void* data;
  cudaDataType type;
  int64_t rows, columns, leading;
  bool transposed;

  int64_t offset(int64_t row, int64_t column) const {
    return transposed ? row * leading + column : column * leading + row;
  }

  template <class Visitor>
  auto visit(const Visitor& visitor) const {
    void* address = const_cast<void*>(data);
    if (type == CUDA_R_64F) return visitor(static_cast<double*>(address));
    if (type == CUDA_R_32F) return visitor(static_cast<float*>(address));
    if (type == CUDA_R_16F) return visitor(static_cast<__half*>(address));
    return visitor(static_cast<__nv_bfloat16*>(address));
  }

  Access access(bool writes) const {
    return visit([&](auto* first) {
      return Access{reinterpret_cast<uintptr_t>(first),
                    reinterpret_cast<uintptr_t>(first + offset(rows - 1, columns - 1) + 1), writes};
    });
  }

  // Calls `body(element, its place in a dense matrix of columns)`.
  template <class Body>
  void for_each(const Body& body) const {
    visit([&](auto* first) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = 0; row < rows; ++row) {
          body(first[offset(row, column)], column * rows + row);
        }
      }
    });
  }
};

// TF32 keeps 10 of a float's 23 bits of fraction.
float to_tf32(float value) {
  return value != value
             ? value
             : std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU);
}

template <class Real>
std::vector<Real> dense(const Matrix& matrix, bool tf32) {
  std::vector<Real> values(matrix.rows * matrix.columns);
  matrix.for_each([&](const auto& element, int64_t place) {
    values[place] = static_cast<Real>(element);
    if (tf32) values[place] = to_tf32(static_cast<float>(element));
  });
  return values;
}

// c = alpha * a * b + beta * c
template <class Real>
Outcome multiply(const Matrix& a, const Matrix& b, const Matrix& c, Real alpha, Real beta,
                 bool tf32) {
  const std::vector<Real> left = dense<Real>(a, tf32);
  const std::vector<Real> right = dense<Real>(b, tf32);
  std::vector<Real> sums(c.rows * c.columns);
  for (int64_t column = 0; column < c.columns; ++column) {
    for (int64_t inner = 0; inner < b.rows; ++inner) {
      const Real factor = right[column * b.rows + inner];
      for (int64_t row = 0; row < c.rows; ++row) {
        sums[column * c.rows + row] += left[inner * c.rows + row] * factor;
      }
    }
  }
  c.for_each([&]<class Stored>(Stored& element, int64_t place) {
    const Real kept = beta == 0 ? 0 : beta * static_cast<Real>(element);
    element = static_cast<Stored>(alpha * sums[place] + kept);
  });
  return {{a.access(false), b.access(false), c.access(true)}};
}

const char* name_of(cudaDataType type) {
  if (type == CUDA_R_64F) return "float64";
  if (type == CUDA_R_32F) return "float32";
  return type == CUDA_R_16F ? "float16" : "bfloat16";
}

}  // namespace

SIMULATOR_EXPORT cublasStatus_t cublasGemmEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,
    int n, int k, const void* alpha, const void* a_data, cudaDataType a_type, int a_leading,
    const void* b_data, cudaDataType b_type, int b_leading, const void* beta, void* c_data,
    cudaDataType c_type, int c_leading, cublasComputeType_t compute, cublasGemmAlgo_t /*how*/) {
  if (m == 0 || n == 0) return CUBLAS_STATUS_SUCCESS;
  const Matrix a{a_data, a_type, m, k, a_leading, a_operation != CUBLAS_OP_N};
  const Matrix b{b_data, b_type, k, n, b_leading, b_operation != CUBLAS_OP_N};
  const Matrix c{c_data, c_type, m, n, c_leading, false};
  for (const Matrix& matrix : {a, b, c}) {
    if (matrix.leading < (matrix.transposed ? matrix.columns : matrix.rows)) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
  }
  const bool tf32 = a_type == CUDA_R_32F && ((handle->math & CUBLAS_TF32_TENSOR_OP_MATH) != 0 ||
                                             compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  const std::string name = std::string(tf32 ? "tf32" : name_of(a_type)) + " to " + name_of(c_type);
  const auto queue = [&]<class Real>(Real) {
    const Real factor = *static_cast<const Real*>(alpha);
    const Real kept = *static_cast<const Real*>(beta);
    submit(handle->stream,
           {Kind::kProduct, name, [=] { return multiply(a, b, c, factor, kept, tf32); }});
  };
  const cudaError_t status = api([&] { return c_type == CUDA_R_64F ? queue(0.0) : queue(0.0F); });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

#define SIMULATOR_GEMM(function, Real, type)                                                       \
  SIMULATOR_EXPORT cublasStatus_t function(                                                        \
      cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,  \
      int n, int k, const Real* alpha, const Real* a, int a_leading, const Real* b, int b_leading, \
      const Real* beta, std::add_pointer_t<Real> c, int c_leading) {                               \
    return cublasGemmEx(handle, a_operation, b_operation, m, n, k, alpha, a, type, a_leading, b,   \
                        type, b_leading, beta, c, type, c_leading, CUBLAS_COMPUTE_32F,             \
                        CUBLAS_GEMM_DEFAULT);                                                      \
  }
SIMULATOR_GEMM(cublasSgemm_v2, float, CUDA_R_32F)
SIMULATOR_GEMM(cublasDgemm_v2, double, CUDA_R_64F)

SIMULATOR_EXPORT cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  const cudaError_t status = api([&] {
    refuse_during_capture("cublasCreate");
    *handle = new cublasContext;
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

SIMULATOR_EXPORT cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

SIMULATOR_EXPORT cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

SIMULATOR_EXPORT cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
  handle->math = math;
  return CUBLAS_STATUS_SUCCESS;
}

SIMULATOR_EXPORT cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* math) {
  *math = handle->math;
  return CUBLAS_STATUS_SUCCESS;
}

SIMULATOR_EXPORT cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t /*handle*/, void* /*data*/,
                                                      size_t /*bytes*/) {
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace simulator
