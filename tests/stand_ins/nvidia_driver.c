/* The calls of libcuda and NVML that the parent makes, with the types of cuda.h and nvml.h.
 *
 * Card N's UUID is sixteen bytes of N. CARDS lists those that the process may open, such as "01".
 * They are in the order of the bus, and FASTEST in CUDA's usual order if that differs. An empty
 * CUDA_VISIBLE_DEVICES, which every test without a GPU has, hides nothing.
 * SLICE makes them MIG slices of that many sevenths. OLD and NEW leave out a function.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GIB (1ULL << 30)
enum { NO_PERMISSION = 4, CARD = 1, SLICE = 2 };

static int slice(void) { return getenv("SLICE") ? atoi(getenv("SLICE")) : 0; }

static const char *visible(void) {
    static char shown[16];
    const char *list = getenv("CUDA_VISIBLE_DEVICES"), *order = getenv("CUDA_DEVICE_ORDER");
    int by_bus = (order && !strcmp(order, "PCI_BUS_ID")) || !getenv("FASTEST");
    const char *all = getenv(by_bus ? "CARDS" : "FASTEST");
    if (!list || !*list) return all;
    memset(shown, 0, sizeof shown);
    char *entries = strdup(list), *next = shown;
    for (char *entry = strtok(entries, ","); entry; entry = strtok(NULL, ","))
        *next++ = *entry > '9' ? entry[5] : all[atoi(entry)];
    return shown;
}
static int card(int index) { return visible()[index] - '0'; }

int cuInit(unsigned flags) { return *getenv("CARDS") ? 0 : 100; }
int cuDeviceGetCount(int *count) { *count = strlen(visible()); return 0; }
int cuDeviceGetUuid(char *uuid, int index) { memset(uuid, card(index), 16); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int index) { memset(uuid, card(index) + 16 * slice(), 16); return 0; }
int cuDeviceGetName(char *name, int size, int index) {
    snprintf(name, size, "%s", getenv("CARD_NAME") ? getenv("CARD_NAME") : "Card");
    return 0;
}
int cuDeviceTotalMem_v2(size_t *bytes, int index) { *bytes = (slice() ? 10 * slice() : 61) * GIB; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int index) {
    *value = attribute == 16 ? 16 * (slice() ? slice() : 1) : attribute == 18 && getenv("INTEGRATED");
    return 0;
}

int nvmlInitWithFlags(unsigned flags) { return getenv("NO_NVML") ? 12 : 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, size_t *handle) { *handle = *uuid == 'M' ? SLICE : CARD; return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { strcpy(text, "580.1"); return 0; }
int nvmlDeviceGetName(size_t handle, char *text, unsigned size) { strcpy(text, "Card"); return 0; }
int nvmlDeviceGetClockInfo(size_t handle, int clock, unsigned *mhz) { *mhz = 1500; return handle == CARD ? 0 : 3; }
int nvmlDeviceGetMemoryInfo(size_t handle, unsigned long long *total_free_used) {
    if (slice() && handle == CARD) return NO_PERMISSION;
    total_free_used[0] = total_free_used[1] = (slice() ? 10 * slice() : 80) * GIB;
    return 0;
}
int nvmlDeviceGetComputeRunningProcesses_v3(size_t handle, unsigned *count, void *infos) {
    *count = 0;
    return slice() && handle == CARD ? NO_PERMISSION : 0;
}
#ifndef OLD
int nvmlDeviceGetCurrentClocksEventReasons(size_t handle, unsigned long long *mask) { *mask = 0x04; return 0; }
#endif
#ifndef NEW
int nvmlDeviceGetCurrentClocksThrottleReasons(size_t handle, unsigned long long *mask) { *mask = 0x04; return 0; }
#endif
