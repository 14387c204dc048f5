format: 1
hardware:
  device: cuda
  name: NVIDIA H100 80GB HBM3
run: 20261226T121714-00d622c5
started: '2026-12-26T12:17:14Z'
driver: 580.178.04
versions:
  torch: 2.11.0+cu130
  triton: 3.6.0
ceilings:
- name: dram_copy
  unit: GB/s
  measured: 3066.0
  datasheet: 3350.0
  calibration: 0.9152
  row: hardware/dram/operation=copy/mib=1536/steady@torch-native
- name: dram_read
  unit: GB/s
  measured: 3175.0
  datasheet: 3350.0
  calibration: 0.9478
  row: hardware/dram/operation=read/mib=1536/steady
- name: dram_triad
  unit: GB/s
  measured: 3104.0
  datasheet: 3350.0
  calibration: 0.9266
  row: hardware/dram/operation=triad/mib=1536/steady
- name: dram_write
  unit: GB/s
  measured: 3315.0
  datasheet: 3350.0
  calibration: 0.9896
  row: hardware/dram/operation=write/mib=1536/steady@torch-native
- name: shared_memory
  unit: GB/s
  measured: 32920.0
  row: hardware/shared_bandwidth/steady
- name: working_set
  kib: 4096
  unit: GB/s
  measured: 8523.0
  row: hardware/working_set/kib=4096/read_mib=2048/steady
- name: working_set
  kib: 16384
  unit: GB/s
  measured: 8157.0
  row: hardware/working_set/kib=16384/read_mib=2048/steady
- name: working_set
  kib: 24576
  unit: GB/s
  measured: 8108.0
  row: hardware/working_set/kib=24576/read_mib=2048/steady
- name: working_set
  kib: 32768
  unit: GB/s
  measured: 8069.0
  row: hardware/working_set/kib=32768/read_mib=2048/steady
- name: working_set
  kib: 49152
  unit: GB/s
  measured: 3353.0
  row: hardware/working_set/kib=49152/read_mib=2048/steady
- name: working_set
  kib: 65536
  unit: GB/s
  measured: 3178.0
  row: hardware/working_set/kib=65536/read_mib=2048/steady
- name: working_set
  kib: 262144
  unit: GB/s
  measured: 3180.0
  row: hardware/working_set/kib=262144/read_mib=2048/steady
- name: bf16
  unit: GFLOP/s
  measured: 800300.0
  datasheet: 989500.0
  calibration: 0.8088
  row: hardware/gemm_burst/precision=bf16/size=8192/steady@cublas
- name: bf16_sustained
  unit: GFLOP/s
  measured: 695000.0
  datasheet: 989500.0
  calibration: 0.7024
  row: hardware/gemm_sustained/precision=bf16/size=8192/products=64/steady
- name: fp16
  unit: GFLOP/s
  measured: 772400.0
  datasheet: 989500.0
  calibration: 0.7806
  row: hardware/gemm_burst/precision=fp16/size=8192/steady@cublas
- name: fp16_sustained
  unit: GFLOP/s
  measured: 682600.0
  datasheet: 989500.0
  calibration: 0.6898
  row: hardware/gemm_sustained/precision=fp16/size=8192/products=64/steady@cublas
- name: fp32
  unit: GFLOP/s
  measured: 51780.0
  datasheet: 67000.0
  calibration: 0.7728
  row: hardware/gemm_burst/precision=fp32/size=4096/steady@cublas
- name: fp32_sustained
  unit: GFLOP/s
  measured: 51760.0
  datasheet: 67000.0
  calibration: 0.7725
  row: hardware/gemm_sustained/precision=fp32/size=4096/products=32/steady@cublas
- name: fp8
  unit: GFLOP/s
  measured: 1535000.0
  datasheet: 1979000.0
  calibration: 0.7756
  row: hardware/gemm_burst/precision=fp8/size=8192/steady@cublas
- name: fp8_sustained
  unit: GFLOP/s
  measured: 1340000.0
  datasheet: 1979000.0
  calibration: 0.6771
  row: hardware/gemm_sustained/precision=fp8/size=8192/products=128/steady@cublas
- name: tf32
  unit: GFLOP/s
  measured: 412100.0
  datasheet: 494500.0
  calibration: 0.8334
  row: hardware/gemm_burst/precision=tf32/size=8192/steady@cublas
- name: tf32_sustained
  unit: GFLOP/s
  measured: 363600.0
  datasheet: 494500.0
  calibration: 0.7353
  row: hardware/gemm_sustained/precision=tf32/size=8192/products=32/steady@cublas
latencies:
- level: shared
  nanoseconds: 11.99
  row: hardware/cache_latency/level=shared/steady
- level: l1
  nanoseconds: 16.77
  row: hardware/cache_latency/level=l1/steady
- level: l2
  nanoseconds: 139.9
  row: hardware/cache_latency/level=l2/steady
- level: dram
  nanoseconds: 340.7
  row: hardware/dram_latency/steady
