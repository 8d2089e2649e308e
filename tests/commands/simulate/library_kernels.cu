// Sound kernels on CUB, cooperative groups and libcu++. Each writes what NumPy can work out.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/atomic>

namespace cg = cooperative_groups;
constexpr int THREADS = 64;

__device__ unsigned place() { return blockIdx.x * THREADS + threadIdx.x; }

template <class T, cub::BlockReduceAlgorithm ALGORITHM>
__device__ void block_sum(const int* in, int* out) {
  using Reduce = cub::BlockReduce<T, THREADS, ALGORITHM>;
  __shared__ typename Reduce::TempStorage storage;
  const T sum = Reduce(storage).Sum(T(in[place()]));
  if (threadIdx.x == 0) atomicAdd(out, int(sum));
}

__global__ void sum_by_warps(const int* in, int* out) {
  block_sum<float, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out);
}

__global__ void sum_by_raking(const int* in, int* out) {
  block_sum<int, cub::BLOCK_REDUCE_RAKING>(in, out);
}

__global__ void sum_by_tiles(const int* in, int* out) {
  const auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  const int sum = cg::reduce(tile, in[place()], cg::plus<int>());
  if (tile.thread_rank() == 0) cuda::atomic_ref<int, cuda::thread_scope_device>(*out) += sum;
}

__global__ void sum_by_a_wide_tile(const int* in, int* out) {
  const auto tile = cg::tiled_partition<THREADS>(cg::this_thread_block());
  const int sum = cg::reduce(tile, in[place()], cg::plus<int>());
  if (tile.thread_rank() == 0) atomicAdd(out, sum);
}

__global__ void sum_seven_of_each_warp(const int* in, int* out) {
  using Reduce = cub::WarpReduce<int, 7>;  // no power of two, so it goes through shared memory
  __shared__ Reduce::TempStorage storage[2];
  if (threadIdx.x % 32 >= 7) return;
  const int sum = Reduce(storage[threadIdx.x / 32]).Sum(in[place()]);
  if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
}

__global__ void sum_twice_with_no_barrier(const int* in, int* out) {  // the one faulty kernel
  using Reduce = cub::BlockReduce<int, THREADS>;
  __shared__ Reduce::TempStorage storage;
  const int first = Reduce(storage).Sum(in[place()]);
  const int second = Reduce(storage).Sum(in[place()] + 1);
  if (threadIdx.x == 0) atomicAdd(out, first + second);
}

template <cub::BlockScanAlgorithm ALGORITHM>
__device__ void block_scan(const int* in, int* out) {
  using Scan = cub::BlockScan<int, THREADS, ALGORITHM>;
  __shared__ typename Scan::TempStorage storage;
  Scan(storage).InclusiveSum(in[place()], out[place()]);
}

__global__ void scan_by_raking(const int* in, int* out) {
  block_scan<cub::BLOCK_SCAN_RAKING>(in, out);
}

__global__ void scan_by_warps(const int* in, int* out) {
  block_scan<cub::BLOCK_SCAN_WARP_SCANS>(in, out);
}

__global__ void scan_each_warp(const int* in, int* out) {
  using Scan = cub::WarpScan<int>;
  __shared__ Scan::TempStorage storage[2];
  int sum;
  Scan(storage[threadIdx.x / 32]).InclusiveSum(in[place()], sum);
  out[place()] = sum;
}

__global__ void sort_by_radix(const int* in, int* out) {
  using Load = cub::BlockLoad<int, 32, 2, cub::BLOCK_LOAD_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<int, 32, 2>;
  using Store = cub::BlockStore<int, 32, 2, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ union {
    Load::TempStorage load;
    Sort::TempStorage sort;
    Store::TempStorage store;
  } storage;
  int keys[2];
  Load(storage.load).Load(in + blockIdx.x * 64, keys);
  __syncthreads();
  Sort(storage.sort).Sort(keys, 0, 4);
  __syncthreads();
  Store(storage.store).Store(out + blockIdx.x * 64, keys);
}

__global__ void sort_by_merging(const int* in, int* out) {
  using Sort = cub::BlockMergeSort<int, THREADS, 1>;
  __shared__ Sort::TempStorage storage;
  int keys[1] = {in[place()]};
  Sort(storage).Sort(keys, [](int a, int b) { return a < b; });
  out[place()] = keys[0];
}

__global__ void count_by_atomics(const int* in, int* out) {
  using Histogram = cub::BlockHistogram<unsigned char, THREADS, 1, 16, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ Histogram::TempStorage storage;
  __shared__ int bins[16];
  unsigned char keys[1] = {(unsigned char)in[place()]};
  Histogram(storage).Histogram(keys, bins);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

__global__ void count_by_labels(const int* in, int* out) {
  const int key = in[place()];
  const auto same = cg::labeled_partition(cg::coalesced_threads(), key);
  if (same.thread_rank() == 0) atomicAdd(&out[key], same.size());
}

__global__ void reverse_across_the_grid(int* in, int* out) {
  in[place()] += 1;
  cg::this_grid().sync();
  out[place()] = in[gridDim.x * THREADS - 1 - place()] - 1;
}
