/* A stand-in for NVML. It has only calls that read, so one that changed a setting would fail. */
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7 };

static int setting(const char *name, int usual) {
  const char *text = getenv(name);
  return text ? atoi(text) : usual;
}

int nvmlInitWithFlags(unsigned flags) { return SUCCESS; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return strcpy(text, "0.0"), SUCCESS; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **device) {
  return *device = (void *)0x10, SUCCESS;
}

int nvmlDeviceGetCurrentClocksEventReasons(void *device, unsigned long long *reasons) {
  const int bits = setting("DOUBLE_CLOCK_REASONS", 0);
  return bits < 0 ? NOT_SUPPORTED : (*reasons = bits, SUCCESS);
}

int nvmlDeviceGetClockInfo(void *device, int kind, unsigned *mhz) {
  return *mhz = kind == 1 ? 1234 : 567, SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, void *processes) {
  *count = setting("DOUBLE_PROCESSES", 1);
  return processes ? SUCCESS : INSUFFICIENT_SIZE;
}

int nvmlDeviceGetMigMode(void *device, unsigned *current, unsigned *pending) {
  return *current = *pending = setting("DOUBLE_MIG", 0), SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(void *device, unsigned long long *fields) {
  return fields[4] = (unsigned long long)setting("DOUBLE_USED_MIB", 0) << 20, SUCCESS;
}
