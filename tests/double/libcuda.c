/* A stand-in for libcuda.so.1. The compiler checks these signatures against cuda.h. */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int (*python)(const char *name, const size_t *arguments);
void double_connect(void *function) { python = function; }

#define W(value) ((size_t)(value))
#define ASK_PYTHON(...) { return python(__func__, (size_t[12]){__VA_ARGS__}); }
#define SUCCEED(...) { __VA_ARGS__; return CUDA_SUCCESS; }

static int setting(const char *name, int usual) {
  const char *text = getenv(name);
  return text ? atoi(text) : usual;
}

static CUresult unsupported(void) { return CUDA_ERROR_NOT_SUPPORTED; }

/* cuda.core wants every documented symbol to resolve, whether or not it is ever called. */
CUresult cuGetProcAddress(const char *name, void **found, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
  Dl_info self;
  char newer[128];
  dladdr(double_connect, &self);
  void *library = dlopen(self.dli_fname, RTLD_NOW);
  snprintf(newer, sizeof newer, "%s_v2", name);
  *found = dlsym(library, newer) ?: dlsym(library, name) ?: (void *)unsupported;
  if (status) *status = CU_GET_PROC_ADDRESS_SUCCESS;
  return CUDA_SUCCESS;
}
CUresult cuGetExportTable(const void **table, const CUuuid *id) { return unsupported(); }

/* The driver and its one device. */
CUresult cuInit(unsigned flags) { return setting("DOUBLE_INIT_STATUS", CUDA_SUCCESS); }
CUresult cuDriverGetVersion(int *version) SUCCEED(*version = setting("DOUBLE_DRIVER", CUDA_VERSION))
CUresult cuGetErrorName(CUresult error, const char **text) SUCCEED(*text = "CUDA_ERROR_DOUBLE")
CUresult cuGetErrorString(CUresult error, const char **text)
  SUCCEED(*text = error == CUDA_ERROR_NO_BINARY_FOR_GPU ? "no image for the double" : "a fault in the double")
CUresult cuDeviceGetCount(int *count) SUCCEED(*count = 1)
CUresult cuDeviceGet(CUdevice *device, int index) SUCCEED(*device = 0)
CUresult cuDeviceGetName(char *name, int size, CUdevice d) SUCCEED(snprintf(name, size, "double"))
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice d) SUCCEED(memset(uuid, 7, sizeof *uuid))
CUresult cuDeviceTotalMem(size_t *total, CUdevice d) SUCCEED(*total = 1 << 30)
CUresult cuMemGetInfo(size_t *available, size_t *total) SUCCEED(*available = *total = 1 << 30)
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute a, CUdevice d) {
  const int capability = setting("DOUBLE_CAPABILITY", 90);
  if (a == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) SUCCEED(*value = capability / 10)
  if (a == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) SUCCEED(*value = capability % 10)
  if (a == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)
    SUCCEED(*value = getenv("DOUBLE_EXCLUSIVE") ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : 0)
  ASK_PYTHON(W(value), a)
}

/* One context. */
static const CUcontext context = (CUcontext)0x10;
static __thread CUcontext stack[32];
static __thread int depth;
CUresult cuDevicePrimaryCtxRetain(CUcontext *c, CUdevice d) SUCCEED(*c = context)
CUresult cuDevicePrimaryCtxRelease(CUdevice d) SUCCEED()
CUresult cuCtxGetCurrent(CUcontext *c) SUCCEED(*c = stack[depth])
CUresult cuCtxSetCurrent(CUcontext c) SUCCEED(stack[depth] = c)
CUresult cuCtxPushCurrent(CUcontext c) SUCCEED(stack[++depth] = c)
CUresult cuCtxPopCurrent(CUcontext *c) {
  if (c) *c = stack[depth];
  stack[depth] = NULL;
  depth -= depth > 0;
  return CUDA_SUCCESS;
}
CUresult cuCtxGetDevice(CUdevice *device) {
  *device = 0;
  return stack[depth] ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuStreamGetCtx(CUstream s, CUcontext *c) SUCCEED(*c = context)

/* Memory and waits, as far as Numba uses them. CuPy's go through its runtime wrapper. */
CUresult cuMemAlloc(CUdeviceptr *address, size_t size) ASK_PYTHON(W(address), size)
CUresult cuMemFree(CUdeviceptr address) ASK_PYTHON(address)
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) ASK_PYTHON(to, W(from), size)
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) ASK_PYTHON(W(to), from, size)
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return cuStreamSynchronize(stream) ?: cuMemcpyDtoH(to, from, size); /* as for pageable memory */
}
CUresult cuCtxSynchronize(void) ASK_PYTHON(0)
CUresult cuStreamSynchronize(CUstream stream) ASK_PYTHON(W(stream))
CUresult cuEventCreate(CUevent *event, unsigned flags) ASK_PYTHON(W(event))
CUresult cuEventDestroy(CUevent event) SUCCEED()
CUresult cuEventRecord(CUevent event, CUstream stream) ASK_PYTHON(W(event), W(stream))
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) ASK_PYTHON(W(stream), W(event))

/* Kernels. */
CUresult cuModuleLoad(CUmodule *module, const char *path) ASK_PYTHON(W(module), W(path))
CUresult cuModuleLoadData(CUmodule *module, const void *image) ASK_PYTHON(W(module), W(image))
CUresult cuModuleGetFunction(CUfunction *f, CUmodule m, const char *name) ASK_PYTHON(W(f), W(m), W(name))
CUresult cuModuleUnload(CUmodule module) SUCCEED()
CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *a, void **b,
                           unsigned c, CUlibraryOption *d, void **e, unsigned f)
  ASK_PYTHON(W(library), W(image))
CUresult cuLibraryGetKernel(CUkernel *k, CUlibrary l, const char *name) ASK_PYTHON(W(k), W(l), W(name))
CUresult cuLibraryUnload(CUlibrary library) SUCCEED()
CUresult cuKernelGetFunction(CUfunction *function, CUkernel k) SUCCEED(*function = (CUfunction)k)
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction f)
  SUCCEED(*value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0)
CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute attribute, int value)
  ASK_PYTHON(W(f), attribute, value)
CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel k, CUdevice d) {
  return cuFuncSetAttribute((CUfunction)k, attribute, value);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction f, int threads,
                                                     size_t shared)
  ASK_PYTHON(W(blocks), W(f), threads, shared)
CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel k, CUdevice d) {
  return cuFuncGetAttribute(value, attribute, NULL);
}
CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream,
                        void **parameters, void **extra)
  ASK_PYTHON(W(f), W(gx) * gy * gz, W(bx) * by * bz, shared, W(stream), W(parameters))
CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction f, void **parameters, void **extra) {
  return cuLaunchKernel(f, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY,
                        c->blockDimZ, c->sharedMemBytes, c->hStream, parameters, extra);
}
