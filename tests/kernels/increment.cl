__kernel void increment(__global uint *number) {
    if (get_global_id(0) == 0) *number += 1;
}
