// Prepares an image with GpuMat, and takes a saved model through a few steps of training. No
// Python.
#include <gpumat/gpumat.h>
#include <torch/script.h>

#include <exception>
#include <iostream>

namespace gpumat = warpbox::gpumat;

namespace {

// [3, H, W], on the GPU if there is one.
at::Tensor prepare_image() {
  gpumat::GpuMat photo;
  photo.upload(torch::arange(12 * 16 * 3).remainder(251).to(at::kByte).view({12, 16, 3}));
  gpumat::GpuMat clean;
  gpumat::fast_nl_means_colored(photo, clean, 10, 10);
  gpumat::flip(clean, clean, 1);
  return clean.to_tensor().permute({2, 0, 1});
}

float train_step(torch::jit::Module& model, const at::Tensor& image) {
  const at::Tensor loss = model.forward({image}).toTensor();
  loss.backward();
  const at::NoGradGuard no_grad;
  for (const at::Tensor& parameter : model.parameters()) {
    parameter.sub_(parameter.grad(), 0.1);
    parameter.grad().zero_();
  }
  return loss.item<float>();
}

}  // namespace

int main(int argc, char** argv) try {
  TORCH_CHECK(argc == 2, "usage: deploy MODEL.pt");
  const at::Tensor image = prepare_image();
  torch::jit::Module model = torch::jit::load(argv[1], image.device());
  const float first = train_step(model, image);
  float last = first;
  for (int step = 0; step < 10; ++step) last = train_step(model, image);
  std::cout << "On " << image.device() << " the loss went from " << first << " to " << last << "\n";
  return last < first ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
