// Neither unused(x) nor pgamma(x) is called here.
static double dt(double x) { return 2.0 * x; }

__kernel void layers(__global double *x, const uint count) {
    if (get_global_id(0) < count) x[get_global_id(0)] = dt(outer(x[get_global_id(0)]));
}

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void numbers(
    char a, unsigned char b, short c, ushort d, int e, unsigned f, long g, unsigned long h, float i, double j,
    __constant double2 *pair, global double results[])
{
    const double all[] = {a, b, c, d, e, f, g, h, i, j, pair->y};
    for (int k = 0; k < 11; k++) results[k] = all[k];
}

__kernel void scratch(__local double *room) {}
