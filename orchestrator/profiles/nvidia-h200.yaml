format: 1
hardware:
  device: cuda
  name: NVIDIA H200
run: 20261226T095033-a4960d1b
started: '2026-12-26T09:50:33Z'
driver: 580.178.04
versions:
  torch: 2.11.0+cu130
  triton: 3.6.0
ceilings:
- name: dram_copy
  unit: GB/s
  measured: 4292.0
  datasheet: 4800.0
  calibration: 0.8942
  row: hardware/dram/operation=copy/mib=1536/steady@torch-native
- name: dram_read
  unit: GB/s
  measured: 4687.0
  datasheet: 4800.0
  calibration: 0.9765
  row: hardware/dram/operation=read/mib=1536/steady
- name: dram_triad
  unit: GB/s
  measured: 4449.0
  datasheet: 4800.0
  calibration: 0.9269
  row: hardware/dram/operation=triad/mib=1536/steady
- name: dram_write
  unit: GB/s
  measured: 4715.0
  datasheet: 4800.0
  calibration: 0.9823
  row: hardware/dram/operation=write/mib=1536/steady
- name: shared_memory
  unit: GB/s
  measured: 32950.0
  row: hardware/shared_bandwidth/steady
- name: working_set
  kib: 4096
  unit: GB/s
  measured: 9895.0
  row: hardware/working_set/kib=4096/read_mib=2048/steady
- name: working_set
  kib: 16384
  unit: GB/s
  measured: 9317.0
  row: hardware/working_set/kib=16384/read_mib=2048/steady
- name: working_set
  kib: 24576
  unit: GB/s
  measured: 9316.0
  row: hardware/working_set/kib=24576/read_mib=2048/steady
- name: working_set
  kib: 32768
  unit: GB/s
  measured: 9221.0
  row: hardware/working_set/kib=32768/read_mib=2048/steady
- name: working_set
  kib: 49152
  unit: GB/s
  measured: 5589.0
  row: hardware/working_set/kib=49152/read_mib=2048/steady
- name: working_set
  kib: 65536
  unit: GB/s
  measured: 4707.0
  row: hardware/working_set/kib=65536/read_mib=2048/steady
- name: working_set
  kib: 262144
  unit: GB/s
  measured: 4687.0
  row: hardware/working_set/kib=262144/read_mib=2048/steady
- name: bf16
  unit: GFLOP/s
  measured: 803100.0
  datasheet: 989500.0
  calibration: 0.8116
  row: hardware/gemm_burst/precision=bf16/size=8192/steady@cublas
- name: bf16_sustained
  unit: GFLOP/s
  measured: 694100.0
  datasheet: 989500.0
  calibration: 0.7015
  row: hardware/gemm_sustained/precision=bf16/size=8192/products=64/steady@cublas
- name: fp16
  unit: GFLOP/s
  measured: 773000.0
  datasheet: 989500.0
  calibration: 0.7812
  row: hardware/gemm_burst/precision=fp16/size=8192/steady@cublas
- name: fp16_sustained
  unit: GFLOP/s
  measured: 664200.0
  datasheet: 989500.0
  calibration: 0.6712
  row: hardware/gemm_sustained/precision=fp16/size=8192/products=64/steady@cublas
- name: fp32
  unit: GFLOP/s
  measured: 51080.0
  datasheet: 67000.0
  calibration: 0.7624
  row: hardware/gemm_burst/precision=fp32/size=4096/steady@cublas
- name: fp32_sustained
  unit: GFLOP/s
  measured: 51230.0
  datasheet: 67000.0
  calibration: 0.7646
  row: hardware/gemm_sustained/precision=fp32/size=4096/products=32/steady@cublas
- name: fp8
  unit: GFLOP/s
  measured: 1534000.0
  datasheet: 1979000.0
  calibration: 0.7751
  row: hardware/gemm_burst/precision=fp8/size=8192/steady@cublas
- name: fp8_sustained
  unit: GFLOP/s
  measured: 1301000.0
  datasheet: 1979000.0
  calibration: 0.6574
  row: hardware/gemm_sustained/precision=fp8/size=8192/products=128/steady@cublas
- name: tf32
  unit: GFLOP/s
  measured: 416400.0
  datasheet: 494500.0
  calibration: 0.8421
  row: hardware/gemm_burst/precision=tf32/size=8192/steady@cublas
- name: tf32_sustained
  unit: GFLOP/s
  measured: 358100.0
  datasheet: 494500.0
  calibration: 0.7242
  row: hardware/gemm_sustained/precision=tf32/size=8192/products=32/steady@cublas
latencies:
- level: shared
  nanoseconds: 11.99
  row: hardware/cache_latency/level=shared/steady
- level: l1
  nanoseconds: 16.77
  row: hardware/cache_latency/level=l1/steady
- level: l2
  nanoseconds: 142.4
  row: hardware/cache_latency/level=l2/steady
- level: dram
  nanoseconds: 345.2
  row: hardware/dram_latency/steady
