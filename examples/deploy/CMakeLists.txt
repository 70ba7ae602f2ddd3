cmake_minimum_required(VERSION 3.18)
project(deploy CXX)

# The folders of the two installed packages, or copies of their libraries and headers.
set(TORCH_DIR "" CACHE PATH "holds include/ and lib/")
set(WARPBOX_DIR "" CACHE PATH "holds include/ and libwarpbox.so")

add_executable(deploy main.cpp)
target_compile_features(deploy PRIVATE cxx_std_20)
target_include_directories(deploy SYSTEM PRIVATE
  ${TORCH_DIR}/include ${TORCH_DIR}/include/torch/csrc/api/include ${WARPBOX_DIR}/include)
target_link_directories(deploy PRIVATE ${TORCH_DIR}/lib ${WARPBOX_DIR})
# Loading the library is what registers the operators, so the linker must not drop it as unused.
target_link_options(deploy PRIVATE LINKER:--no-as-needed)
target_link_libraries(deploy PRIVATE warpbox torch torch_cpu c10)
