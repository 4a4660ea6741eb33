// A libnvidia-ml.so.1 with an H100 and a GTX 1050, on driver 535. The environment can break it
// (FAKE_NVML_STATUS), or put a forward-compatibility package before it (FAKE_NVML_CUDA).
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int setting(const char* name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }
static int give(char* out, unsigned size, const char* text) { return snprintf(out, size, "%s", text) < 0; }

int nvmlInit_v2(void) { return setting("FAKE_NVML_STATUS", 0); }
int nvmlSystemGetDriverVersion(char* out, unsigned size) { return give(out, size, "535.104.05"); }

int nvmlSystemGetCudaDriverVersion_v2(int* version) {
  *version = setting("FAKE_NVML_CUDA", 12020);
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 2;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t* device) {
  *device = index;
  return 0;
}

int nvmlDeviceGetName(uintptr_t device, char* out, unsigned size) {
  return give(out, size, device ? "NVIDIA GeForce GTX 1050" : "NVIDIA H100 80GB HBM3");
}

int nvmlDeviceGetUUID(uintptr_t device, char* out, unsigned size) {
  return give(out, size, device ? "GPU-b222" : "GPU-a111");
}

int nvmlDeviceGetCudaComputeCapability(uintptr_t device, int* major, int* minor) {
  *major = device ? 6 : 9;
  *minor = device ? 1 : 0;
  return 0;
}
