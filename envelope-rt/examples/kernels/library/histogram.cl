// A histogram in local memory. Every work item of a group must make each of these calls.
// @provides: clear_histogram, store_histogram
// @depends: BINS

static void clear_histogram(__local uint *histogram) {
    for (uint bin = get_local_id(0); bin < BINS; bin += get_local_size(0)) histogram[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
}

static void store_histogram(__local const uint *histogram, __global uint *target) {
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint bin = get_local_id(0); bin < BINS; bin += get_local_size(0)) target[bin] = histogram[bin];
}
