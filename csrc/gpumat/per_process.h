#pragma once

#include <pthread.h>

namespace warpbox::gpumat {

// The process's one T. A forked child gets a new one, since the parent's threads and CUDA events do
// not exist there. None is ever destroyed: at exit, CUDA and Python may have gone first.
template <class T>
T& per_process() {
  static T* instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new T; });
    return new T;
  }();
  return *instance;
}

}  // namespace warpbox::gpumat
