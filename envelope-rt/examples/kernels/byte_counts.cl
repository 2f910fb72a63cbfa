// One work group per block of bytes.
__kernel void count_blocks(__global const uchar *bytes, const ulong length, const ulong block, __global uint *counts) {
    __local uint histogram[BINS];
    const ulong start = get_group_id(0) * block, end = min(length, start + block);
    clear_histogram(histogram);
    for (ulong i = start + get_local_id(0); i < end; i += get_local_size(0)) atomic_inc(&histogram[bytes[i]]);
    store_histogram(histogram, counts + get_group_id(0) * BINS);
}

// One work item per value of a byte.
__kernel void add_blocks(__global const uint *counts, const ulong blocks, __global ulong *totals) {
    const size_t bin = get_global_id(0);
    if (bin >= BINS) return;
    ulong total = totals[bin];
    for (ulong block = 0; block < blocks; block++) total += counts[block * BINS + bin];
    totals[bin] = total;
}
