__kernel void double_each(__global const int *from, __global int *to) {
    to[0] = 2 * frmo[0];
}
