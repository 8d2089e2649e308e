/* A stand-in for as much of CUDA's runtime as a program needs that only launches kernels. nvcc
 * turns `<<<...>>>` into these calls. Kernels are known by name, and go to the stand-in driver. */
#include <cuda.h>
#include <stddef.h>

typedef struct { unsigned x, y, z; } Dim;
static struct { const void *stub; const char *name; CUfunction function; } kernels[256];
static struct { Dim grid, block; size_t shared; CUstream stream; } pushed;
static int count, last_error;

static int remember(int error) { return error ? (last_error = error) : 0; }

static CUfunction function_of(const void *stub) {
  int at = 0;
  while (kernels[at].stub != stub) ++at;
  if (!kernels[at].function) {
    CUmodule module;
    cuModuleLoadData(&module, NULL);
    remember(cuModuleGetFunction(&kernels[at].function, module, kernels[at].name));
  }
  return kernels[at].function;
}

void **__cudaRegisterFatBinary(void *binary) { return binary; }
void __cudaRegisterFatBinaryEnd(void **handle) {}
void __cudaUnregisterFatBinary(void **handle) {}
char __cudaInitModule(void **handle) { return 1; }
void __cudaRegisterFunction(void **handle, const void *stub, char *unused, const char *name, ...) {
  kernels[count].stub = stub;
  kernels[count++].name = name;
}

unsigned __cudaPushCallConfiguration(Dim grid, Dim block, size_t shared, CUstream stream) {
  pushed.grid = grid, pushed.block = block, pushed.shared = shared, pushed.stream = stream;
  return 0;
}
int __cudaPopCallConfiguration(Dim *grid, Dim *block, size_t *shared, CUstream *stream) {
  *grid = pushed.grid, *block = pushed.block, *shared = pushed.shared, *stream = pushed.stream;
  return 0;
}

int cudaLaunchKernel(const void *stub, Dim grid, Dim block, void **arguments, size_t shared,
                     CUstream stream) {
  return remember(cuLaunchKernel(function_of(stub), grid.x, grid.y, grid.z, block.x, block.y,
                                 block.z, shared, stream, arguments, NULL));
}
/* From CUDA 13 on, nvcc makes these two calls in its place. */
int __cudaGetKernel(const void **kernel, const void *stub) { return *kernel = stub, 0; }
int __cudaLaunchKernel(const void *stub, Dim grid, Dim block, void **arguments, size_t shared,
                       CUstream stream) {
  return cudaLaunchKernel(stub, grid, block, arguments, shared, stream);
}

int cudaFuncSetAttribute(const void *stub, int attribute, int value) {
  return remember(cuFuncSetAttribute(function_of(stub), attribute, value));
}
int cudaGetLastError(void) {
  const int error = last_error;
  last_error = 0;
  return error;
}
