// PyTorch can allow TF32 only for the whole process, so this asks cuBLAS itself.
#ifdef WARPBOX_WITH_CUDA
#include "core/cuda/tf32.h"

#include <ATen/cuda/CUDAContextLight.h>
#include <c10/util/Exception.h>

#include <algorithm>
#include <cstdint>

namespace warpbox {
namespace {

// BLAS stores matrices column by column, so it sees one that is stored by rows as its transpose.
struct Factor {
  explicit Factor(const View<2>& view)
      : operation(view.stride[1] == 1 && view.stride[0] == view.size[1] ? CUBLAS_OP_N
                                                                        : CUBLAS_OP_T),
        stride(static_cast<int>(view.size[operation == CUBLAS_OP_N ? 1 : 0])) {}

  cublasOperation_t operation;
  int stride;
};

}  // namespace

// It computes outᵀ = bᵀ · aᵀ.
void multiply_in_tf32(const View<2>& a, const View<2>& b, const MutableView<2>& out, bool add) {
  TORCH_CHECK(std::max({a.size[0], a.size[1], b.size[1]}) <= INT32_MAX,
              "warpbox: cuBLAS takes matrices of under 2^31 rows and columns");
  const Factor left(b);
  const Factor right(a);
  const auto columns = static_cast<int>(b.size[1]);
  const float one = 1;
  const float kept = add ? 1 : 0;
  const cublasStatus_t status =
      cublasGemmEx(at::cuda::getCurrentCUDABlasHandle(), left.operation, right.operation, columns,
                   static_cast<int>(a.size[0]), static_cast<int>(a.size[1]), &one, b.data,
                   CUDA_R_32F, left.stride, a.data, CUDA_R_32F, right.stride, &kept, out.data,
                   CUDA_R_32F, columns, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_GEMM_DEFAULT);
  TORCH_CHECK(status == CUBLAS_STATUS_SUCCESS, "warpbox: cuBLAS error ", static_cast<int>(status));
}

}  // namespace warpbox
#endif
